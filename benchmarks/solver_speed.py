"""Speed of the solver beside one Monte Carlo iteration, on one thread. Times are CPU seconds."""

import time
from statistics import median

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import hdattention as hd
from hdattention.theory.channel import nodes

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.25, weight_decay=0.01, noise=0.5)
CONSTRAINTS = (0.2, 0.5, 1.0)  # values of ᾱ
FIELDS = ("m", "q", "sigma", "test_error", "train_loss")


def monte_carlo_iteration(solution, samples=1000, seed=0):
    """(q̂, m̂, Σ̂) from fresh samples and one scipy BFGS call each. The prior side is left out."""
    problem, m, q, sigma = solution.problem, solution.m, solution.q, solution.sigma
    Q, T = problem.target.second_moment + problem.noise / 2, problem.tokens
    upper = np.triu_indices(T)

    def attention(h, beta):
        H = np.zeros((T, T))
        H[upper] = h
        weights = np.exp(beta * (H + H.T - (2 - np.sqrt(2)) * np.diag(np.diag(H))))
        return weights / weights.sum(axis=1, keepdims=True)

    def cost(h, z, label):
        return np.sum((h - z) ** 2) / (2 * sigma) + np.sum(
            (label - attention(h, problem.beta)) ** 2
        )

    rng, total = np.random.default_rng(seed), np.zeros(3)
    for _ in range(samples):
        z0, z = rng.multivariate_normal([0, 0], [[Q, m], [m, q]], len(upper[0])).T
        best = minimize(cost, z0, (z, attention(z0, problem.target_beta)), method="BFGS")
        g = (best.x - z) / sigma
        total += [g @ g, g @ (q * z0 - m * z), -g @ (Q * z - m * z0)]
    return 2 * problem.alpha * total / samples / [1, Q * q - m**2, Q * q - m**2]


def cold_solves(tokens, accuracy):
    """The longest time over the three ᾱ, and the worst error against finer nodes."""
    seconds, errors = [], []
    for constraints in CONSTRAINTS:
        problem = PROBLEM.replace(tokens=tokens)
        problem = problem.replace(alpha=constraints / problem.constraints)
        seconds.append(_seconds(lambda p=problem: hd.solve(p, accuracy=accuracy)))
        ours = hd.solve(problem, accuracy=accuracy)
        fine = hd.solve(problem, accuracy=0.9 * ours.quadrature_error)  # so the nodes must be finer
        errors.append(max(abs(getattr(ours, k) / getattr(fine, k) - 1) for k in FIELDS))
    return max(seconds), max(errors)


def measure():
    """The rows of this file's table."""
    with threadpool_limits(1):
        solution = hd.solve(PROBLEM)
        baseline = _seconds(lambda: monte_carlo_iteration(solution))
        return [
            {"What": what, "Measured": f"{seconds:.2g} s", "Baseline ÷ this": baseline / seconds}
            for what, seconds in [("the baseline: one iteration", baseline), *timings()]
        ]


def timings():
    """Cold solves of the paper's head, a curve, and each theory beyond the paper's."""
    for tokens, accuracy in [(2, 1e-3), (3, 5e-3), (5, 5e-3)]:
        seconds, error = cold_solves(tokens, accuracy)
        yield f"`solve`, $T = {tokens}$, to {accuracy:.1%} (true error {error:.2%})", seconds
    alphas = np.linspace(0.01, 1, 100)
    seconds = _seconds(lambda: hd.learning_curve(PROBLEM, alpha=alphas, workers=1))
    yield "`learning_curve`, 100 points", seconds
    for d in (10**2, 10**4, 10**6):
        yield f"`solve` on a power law, $d$ = {d:,}, `modes=0`", _power_law(d, 0)
    yield "the same at $d$ = 10,000, with its strong modes apart", _power_law(10**4, "auto")

    variances = np.arange(1, 201) ** -0.5
    problem = PROBLEM.replace(alpha=0.4)
    changes = {
        "plain": {},
        "narrow, κ = 1/4": {"width": 0.25, "weight_decay": 0.02},
        "tokens of one length": {"inputs": "sphere"},
        "a covariance, d = 200": {"inputs": hd.Tokens(covariance=variances / variances.mean())},
        "untied": {"model": "untied"},
    }
    for name, change in changes.items():
        yield (
            f"`solve` at α = 0.4: {name}",
            _seconds(lambda c=change: hd.solve(problem.replace(**c))),
        )
    large, times = problem.replace(target=hd.PowerLaw(1, 10**4)), np.geomspace(0.01, 1000, 100)
    yield "`gradient_flow`, $d = 10^4$", _seconds(lambda: hd.gradient_flow(large, times))


def _power_law(d, modes):
    """A cold solve at n = d^1.5 and λ = 0.7 √α, the making of the target included."""
    alpha = d**-0.5
    fields = alpha, 0.7 * alpha**0.5, 0.5
    return _seconds(lambda: hd.solve(hd.Problem(hd.PowerLaw(1, d), *fields), modes=modes))


def _seconds(work):
    """The median of three, each with no nodes left over from the last."""
    times = []
    for _ in range(3):
        nodes.gauss.cache_clear()
        nodes.sobol.cache_clear()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return median(times)
