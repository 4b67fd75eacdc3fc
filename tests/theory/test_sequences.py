"""The law of the scores for sequences, against sampled sequences, the factored law and training."""

import numpy as np
import pytest

import hdattention as hd
from hdattention.theory.sampled.law import Layout
from hdattention.theory.sampled.solver import draws

pytestmark = pytest.mark.filterwarnings("ignore::hdattention.CaveatWarning")

D = 40
TIED = hd.Problem(hd.MarchenkoPastur(0.25), alpha=0.6, weight_decay=0.03, noise=0.3)
UNTIED = hd.Problem(
    hd.Product(0.25), 1, 0.03, 0.3, tokens=3, model="untied", causal=True, loss="cross_entropy"
)
CASES = {
    "tied": TIED,
    "untied": UNTIED,
    "seq2seq": TIED.replace(task="seq2seq"),
    "rotary": UNTIED.replace(rotary=30, width=0.25),
    "two heads": TIED.replace(heads=2, target_heads=2, alpha=2),
}


def windows(T, n=20_000, d=D, mean=0.0):
    """A fifth of the directions are loud, and shared by a whole window."""
    rng = np.random.default_rng(0)
    x = 0.7 * rng.standard_normal((n, T, d))
    x[..., : d // 5] += 1.2 * rng.standard_normal((n, 1, d // 5))
    return x + mean * rng.standard_normal(d)


def on(problem, x):
    return problem.replace(inputs=hd.Tokens.from_array(x))


@pytest.mark.parametrize("rotary", [None, 5])
def test_the_law_has_the_mean_and_covariance_of_sampled_scores(rotary):
    x, rng = windows(3, n=60_000, d=16, mean=0.5), np.random.default_rng(1)
    x[:, 0] += 0.3  # a mean that depends on the place
    problem = on(UNTIED.replace(rotary=rotary, width=0.25, loss="linear"), x)
    layout, law = Layout(problem), next(draws(problem)).prior.law
    U, V = rng.standard_normal((2, 1, 16, 4)) / 64**0.25
    if rotary:
        queries, keys = (problem.rotary.turn(x @ W[0], np.arange(3)) for W in (U, V))
        S = problem.rotary.matrices(U, V, layout.distances)[0]
    else:
        queries, keys, S = x @ U, x @ V, U @ V.mT
    # Training subtracts the mean that tokens with the covariance K ⊗ C would give.
    gaps = np.subtract.outer(range(3), range(3)) if rotary else np.zeros((3, 3), int)
    traces = dict(zip(layout.distances, np.tensordot(S, problem.inputs.covariance, 2), strict=True))
    centre = problem.inputs.correlation(3) * np.vectorize(lambda gap: traces.get(gap, 0.0))(gaps)
    h = np.tensordot((queries @ keys.mT - centre) / 4, layout.patterns / 2, ((1, 2), (1, 2)))
    expected = law.covariance(S, S)
    assert np.cov(h.T) == pytest.approx(expected, abs=0.04 * expected.max())
    assert h.mean(axis=0) == pytest.approx(law.mean(S).ravel(), abs=1e-5)


def test_the_forces_are_the_gradient_of_the_scores_second_moment():
    problem = on(CASES["rotary"], windows(3, n=500, d=16, mean=0.5))
    equations, rng = next(draws(problem)), np.random.default_rng(0)
    law = equations.prior.law
    hats = equations.step(*equations.scores(equations.first_guess()), 0.1).hats
    S, R = rng.standard_normal((2, *equations.prior.draw.S0.shape))
    moment = law.covariance(R, S) + law.mean(R) @ law.mean(S).T
    expected = 16**2 / 2 * np.vdot(hats.sigma_hat, moment)
    assert np.vdot(R, law.forces(hats).bend(S)) == pytest.approx(expected)


@pytest.mark.parametrize(("case", "law"), [("tied", "sphere"), ("untied", "gaussian")])
def test_the_two_laws_agree_where_the_covariance_factors(case, law):
    problem, tokens = CASES[case], hd.Tokens(law, np.linspace(0.4, 1.6, 80), positions=0.5)
    x = np.empty((40_000, problem.tokens, 80), np.float32)
    tokens.fill(np.random.default_rng(0), x)
    whole, factored = hd.solve(on(problem, x)), hd.solve(problem.replace(inputs=tokens))
    # For an untied head the factored law reports the Σ of the symmetric part alone.
    for name in ["test_error", "train_loss", "m", "q"] + (["sigma"] if case == "tied" else []):
        wanted = pytest.approx(getattr(factored, name), rel=factored.sampling_error)
        assert getattr(whole, name) == wanted, name


@pytest.mark.parametrize(
    ("case", "mean"),
    [("tied", 0), ("seq2seq", 0), ("untied", 0.5), ("rotary", 0.5), ("two heads", 0)],
)
def test_the_theory_meets_training_where_the_covariance_does_not_factor(case, mean):
    problem = on(CASES[case], windows(CASES[case].tokens, mean=mean))
    theory, runs = hd.solve(problem), hd.sweep(problem, seeds=3, workers=1)
    assert runs["test_error"].mean() == pytest.approx(theory.test_error, rel=0.08)
    assert runs["train_loss"].mean() == pytest.approx(theory.train_loss, rel=0.08)


def test_training_follows_this_law_and_not_the_factored_one():
    rng = np.random.default_rng(0)
    x = 0.3 * rng.standard_normal((20_000, 3, D))
    x[..., :12] += 1.7 * rng.standard_normal((20_000, 1, 12))
    problem = on(UNTIED, x)
    real = problem.inputs
    factored = hd.Tokens(covariance=real.covariance, positions=real.positions[0, 1])
    trained = hd.sweep(problem, seeds=3, workers=1)["test_error"].mean()
    assert hd.solve(problem).test_error == pytest.approx(trained, rel=0.03)
    assert hd.solve(problem.replace(inputs=factored)).test_error < 0.94 * trained


def test_rows_with_a_mean_are_sequences_of_such_rows():
    x = np.random.default_rng(0).standard_normal((30_000, 2, 20)) + 0.6
    rows, sequences = hd.solve(on(TIED, x.reshape(-1, 20))), hd.solve(on(TIED, x))
    assert rows.test_error == pytest.approx(sequences.test_error, rel=0.02)


def test_a_singular_covariance_is_the_limit_of_regular_ones():
    x, rng = windows(2, d=20), np.random.default_rng(1)
    x[:, 1, :4] = x[:, 0, :4]
    near = x + 0.01 * rng.standard_normal(x.shape)
    assert hd.solve(on(TIED, x)).test_error == pytest.approx(
        hd.solve(on(TIED, near)).test_error, rel=0.01
    )


def test_scores_that_are_far_from_gaussian_get_a_caveat():
    """Under a target of 𝟙, tokens with one large entry score their like far above all others."""
    rng, d = np.random.default_rng(0), 20
    x = (
        0.1 * rng.standard_normal((5000, 2, d))
        + d**0.5 * np.eye(d)[rng.integers(d, size=(5000, 2))]
    )
    problem = TIED.replace(target=hd.Matrix(2 * np.eye(d)))
    for tokens, doubted in [(x - x.mean((0, 1)), True), (rng.standard_normal(x.shape), False)]:
        caveats = " ".join(hd.solve(on(problem, tokens)).caveats)
        assert ("far from Gaussian" in caveats) == doubted


def test_curves_searches_and_spectra_take_sequences():
    problem = on(TIED, windows(2, n=2000, d=20))
    solution = hd.solve(problem)
    curve = hd.learning_curve(problem, alpha=[0.6, 1.2], workers=1)
    assert curve["test_error"][0] == pytest.approx(solution.test_error)
    assert hd.best_weight_decay(problem).test_error <= solution.test_error * 1.01
    assert np.mean(hd.learned_spectrum(solution).sample ** 2) == pytest.approx(solution.q, rel=0.02)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((80, 2, 40), "more than tokens × d = 80 sequences"),
        ((600, 2, 600), "tokens × d up to 1024"),
    ],
)
def test_too_few_or_too_large_sequences_are_refused(shape, cause):
    with pytest.raises(hd.InputError, match=cause):
        hd.solve(on(TIED, np.random.default_rng(0).standard_normal(shape)))


def test_a_student_that_learns_nothing_still_averages_over_targets():
    """Its error is the target's own, which depends on how that lies to the loud directions."""
    problem = on(TIED.replace(weight_decay=1e3), windows(2, mean=0.3))
    solution = hd.solve(problem)
    errors = [hd.evaluate(problem, np.zeros((D, D)), seed=seed) for seed in range(12)]
    assert solution.rank == 0 and solution.sampling_error > 0
    assert solution.test_error == pytest.approx(np.mean(errors), abs=3 * np.std(errors) / 12**0.5)
