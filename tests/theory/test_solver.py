import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.api.curves import trace
from hdattention.theory.channel.gaussian import Scores
from hdattention.theory.exact import continuation
from hdattention.theory.scope import prior_for

BASE = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)


def logs(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


wisharts = logs(0.05, 2).map(hd.MarchenkoPastur)
targets = st.one_of(
    wisharts,
    st.builds(hd.PowerLaw, st.floats(0.6, 1.5), st.integers(5, 40)),
    st.lists(st.floats(0, 3).map(lambda x: round(x, 2)), min_size=2, max_size=8).map(
        hd.Eigenvalues
    ),
)


def problems(targets):
    return st.builds(
        hd.Problem,
        target=targets,
        alpha=logs(0.02, 20),
        weight_decay=logs(5e-3, 0.3),
        noise=st.sampled_from([0, 0.05, 0.5]),
        model=st.sampled_from(["tied", "direct"]),
    )


@given(problems(targets))
def test_a_learned_spectrum_has_mass_one_and_second_moment_q(problem):
    solution = hd.solve(problem)
    spectrum = hd.learned_spectrum(solution)
    nodes, weights = np.polynomial.legendre.leggauss(300)
    theta = np.pi * (nodes + 1) / 2
    mass, second = spectrum.atom, 0.0
    for low, high in spectrum.support:
        y = low + (high - low) * (1 - np.cos(theta)) / 2
        shares = spectrum.pdf(y) * np.sin(theta) * weights * np.pi * (high - low) / 4
        mass, second = mass + shares.sum(), second + shares @ y**2
        assert spectrum.cdf(high) == pytest.approx(mass, abs=1e-3)
    assert mass == pytest.approx(1, abs=1e-3)
    assert second == pytest.approx(solution.q, rel=1e-3, abs=1e-12)


@given(problems(wisharts))
def test_no_erm_beats_the_bayes_floor(problem):
    solution, floor = hd.solve(problem), hd.bayes_optimal(problem)
    assert solution.test_error >= floor.test_error
    assert solution.mse >= floor.mse


@given(problems(targets), logs(0.2, 5))
def test_temperature_and_weight_decay_trade_exactly(problem, c):
    power = 2 if problem.model == "direct" else 1
    first = hd.solve(problem)
    second = hd.solve(problem.replace(beta=c, weight_decay=problem.weight_decay * c**power))
    assert [second.test_error, second.train_loss, c * second.m, c**2 * second.q] == pytest.approx(
        [first.test_error, first.train_loss, first.m, first.q], rel=2e-5, abs=1e-12
    )


def test_the_answer_satisfies_the_equations_on_other_nodes():
    s = hd.solve(BASE, accuracy=2e-6)
    scores = Scores(s.m / 1.75, s.q - s.m**2 / 1.75)
    prior = prior_for(BASE)
    hats = prior.channel(prior.rule(scores, 6)).hats(BASE.alpha, scores, s.sigma)
    new = [hats.q_hat**0.5 / hats.m_hat, 0.02 / hats.m_hat, hats.m_hat / hats.sigma_hat]
    assert new == pytest.approx([s.delta, s.epsilon, s.eta], rel=5e-6)


@pytest.mark.parametrize("changes", [{}, {"alpha": 0.2}, {"model": "direct"}, {"noise": 2}])
def test_the_quadrature_error_is_of_the_size_of_the_true_error(changes):
    usual = hd.solve(BASE.replace(**changes))
    tight = hd.solve(usual.problem, accuracy=max(usual.quadrature_error / 10, 1e-6))
    names = ("m", "q", "sigma", "test_error", "train_loss")
    error = max(abs(getattr(usual, name) / getattr(tight, name) - 1) for name in names)
    assert error <= 2 * usual.quadrature_error + 1e-6
    assert usual.quadrature_error <= 1e-3 or usual.jump_share > 0.01  # jumps slow any rule down


def test_an_accuracy_out_of_reach_raises():
    with pytest.raises(hd.ConvergenceError, match="finest nodes reach"):
        hd.solve(BASE, accuracy=1e-9)


@pytest.mark.parametrize(("model", "alpha"), [("tied", 100), ("direct", 1000)])
def test_plenty_of_sharp_labels_do_not_end_on_the_second_fixed_point(model, alpha):
    """There every sample is far from its label, and q is thousands of times the target's."""
    problem = hd.Problem(hd.MarchenkoPastur(5), alpha, 1e-4, 2, beta=2, target_beta=2, model=model)
    solution = hd.solve(problem)
    assert solution.excess_error < 0.02 * solution.test_error and solution.jump_share == 0


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("decay", [1e-2, 1e-5, 0])
def test_a_warm_curve_equals_cold_solves_across_the_peak(decay, order):
    curve = [BASE.replace(alpha=x, weight_decay=decay) for x in (0.12, 0.17, 0.2, 0.26, 0.39, 0.7)]
    for problem, row in zip(curve[::order], trace(curve[::order]), strict=True):
        cold = hd.solve(problem)
        assert [row["q"], row["test_error"]] == pytest.approx([cold.q, cold.test_error], rel=2e-5)


def test_a_curve_agrees_with_cold_solves_through_the_zero_phase():
    curve = [BASE.replace(alpha=0.1, weight_decay=x) for x in np.geomspace(3, 1e-3, 25)]
    for order in (curve, curve[::-1]):
        for problem, row in list(zip(order, trace(order), strict=True))[::3]:
            assert row["test_error"] == pytest.approx(hd.solve(problem).test_error, rel=1e-5)


@pytest.mark.parametrize("model", ["tied", "direct"])
@pytest.mark.parametrize("alpha", [0.08, 0.8])
def test_zero_weight_decay_is_the_limit_from_above(model, alpha):
    problem = BASE.replace(model=model, alpha=alpha, beta=0.7, target_beta=0.5)
    limit, near = (hd.solve(problem.replace(weight_decay=x)) for x in (0, 1e-8))
    for name in ("test_error", "m", "q", "rank", "replicon"):
        assert getattr(limit, name) == pytest.approx(getattr(near, name), rel=3e-3)
    assert (limit.sigma is None) == (alpha == 0.08)


def test_perfect_recovery_is_exact():
    problem = BASE.replace(noise=0, weight_decay=0)
    edge = hd.thresholds(problem).perfect_recovery
    assert 0 < hd.solve(problem.replace(alpha=0.999 * edge)).test_error < 1e-3
    beyond = hd.solve(problem.replace(alpha=1.001 * edge))
    assert (beyond.test_error, beyond.mse, beyond.rank) == (0, 0, 0.5)
    spectrum = hd.learned_spectrum(beyond)
    assert spectrum.cdf(0.05) == pytest.approx(0.5)
    assert spectrum.support == [pytest.approx(problem.target.bulk, abs=1e-6)]


def test_tiny_errors_keep_their_digits():
    """With much data the errors scale exactly: as 1/α under noise, and as (λ/α)² without."""
    noisy = BASE.replace(target=hd.PowerLaw(1, 20), weight_decay=1e-3)
    first, second = (hd.solve(noisy.replace(alpha=a), modes=0) for a in (1e8, 1e9))
    assert first.weight_error / second.weight_error == pytest.approx(10, rel=1e-3)
    assert first.excess_error / second.excess_error == pytest.approx(10, rel=1e-3)
    first, second = (
        hd.solve(BASE.replace(noise=0, alpha=1e3, weight_decay=x)) for x in (1e-4, 1e-5)
    )
    assert second.delta < 1e-6
    assert first.test_error / second.test_error == pytest.approx(100, rel=1e-3)


@pytest.mark.parametrize("d", [100, 10**6])
def test_power_laws_from_a_cold_start(d):
    target = hd.PowerLaw(1.25, d)
    for alpha, scale, noise in itertools.product([1 / d, 1e-2, 1e4], [1e-2, 0.7], [0, 0.5]):
        solution = hd.solve(hd.Problem(target, alpha, scale * alpha**0.5, noise), modes=0)
        assert solution.residual <= 1e-6
        assert solution.weight_error > 0 and solution.excess_error > 0


def test_a_cut_at_the_very_edge_of_the_bulk():
    solution = hd.solve(hd.Problem(hd.PowerLaw(1.5, 10**6), 3e-6, 0.7 * 3e-6**0.5, 0.5), modes=0)
    assert solution.epsilon == pytest.approx(2 * solution.delta, rel=0.01)


@pytest.mark.parametrize("values", [[0] * 9, [1] * 9, [3] + [0] * 8, [2, 2, 2, 1, 1, 0]], ids=str)
def test_degenerate_targets(values):
    for alpha, decay, noise, model in itertools.product(
        [0.03, 3], [0, 0.01], [0, 0.5], ["tied", "direct"]
    ):
        s = hd.solve(hd.Problem(hd.Eigenvalues(values), alpha, decay, noise, model=model))
        assert all(np.isfinite(x) for x in s.row().values() if isinstance(x, float))
        assert s.mse == pytest.approx(np.mean(np.square(values)) - 2 * s.m + s.q, abs=1e-9)


def test_caveats():
    assert hd.solve(BASE).caveats == ()
    jumpy = hd.solve(BASE.replace(alpha=0.92, beta=2, target_beta=2))
    assert "jump share" in jumpy.caveats[0]
    assert jumpy.row()["caveat_kinds"].split()[0] == jumpy.caveats[0].kind == "jumps"


def test_width_enters_only_through_the_penalty():
    narrow = hd.solve(BASE.replace(width=0.81))
    assert narrow.q == pytest.approx(hd.solve(BASE.replace(weight_decay=0.009)).q, rel=1e-5)


def test_a_steep_flank_of_the_peak_is_solved_cold_as_along_a_curve():
    problem = hd.Problem(hd.PowerLaw(1, 100), 0.2, 1e-4, 0.5, width=0.25)
    along = hd.learning_curve(problem, weight_decay=[3e-5, 5e-5, 1e-4])["test_error"].iloc[-1]
    assert hd.solve(problem).test_error == pytest.approx(along, rel=1e-9)


def test_a_search_that_is_cut_short_raises(monkeypatch):
    monkeypatch.setattr(continuation.Tracker, "grant", lambda t, *_: setattr(t.budget, "left", 1e4))
    for function in (hd.solve, hd.best_weight_decay):
        with pytest.raises(hd.ConvergenceError, match=r"limit of work|no point"):
            function(BASE)
    (row,) = trace([BASE])
    assert row["test_error"] is None and "did not converge" in row["error"]


def test_a_stall_is_not_a_solution(monkeypatch):
    monkeypatch.setattr("hdattention.theory.exact.solver._PRECISION", 0.3)
    with pytest.raises(hd.ConvergenceError, match="stalled"):
        hd.solve(BASE.replace(loss="cross_entropy"))  # which has no jumps to excuse a residual


@pytest.mark.parametrize("changes", [{"tokens": 13}, {"alpha": 1e20}])
def test_refusals(changes):
    with pytest.raises(hd.InputError, match=next(iter(changes))):
        hd.solve(BASE.replace(**changes))


@pytest.mark.parametrize("changes", [{}, {"model": "direct"}, {"alpha": 0.01}])
def test_the_best_weight_decay_beats_its_neighbours(changes):
    best = hd.best_weight_decay(BASE.replace(**changes))
    for factor in (0.1, 0.7, 1.4, 10):
        other = best.problem.replace(weight_decay=factor * best.problem.weight_decay)
        assert best.test_error < hd.solve(other).test_error


def test_the_best_weight_decay_can_be_zero():
    best = hd.best_weight_decay(BASE.replace(noise=0))
    assert (best.problem.weight_decay, best.test_error) == (0, 0)
    short = hd.best_weight_decay(BASE.replace(noise=0, alpha=0.1))
    assert short.problem.weight_decay == 0
    assert 0 < short.test_error < hd.solve(short.problem.replace(weight_decay=1e-3)).test_error


def test_outliers_against_a_sampled_matrix():
    d, rng = 600, np.random.default_rng(0)
    for floor in (0, 1):
        target = hd.Eigenvalues([12, 8, 8] + [floor] * (d - 3))
        s = hd.solve(BASE.replace(target=target, alpha=0.1, weight_decay=0.05), modes=0)
        noise = rng.standard_normal((d, d))
        x = np.linalg.eigvalsh(
            np.diag(target.values) + s.delta * (noise + noise.T) / (2 * d) ** 0.5
        )
        spectrum = hd.learned_spectrum(s)
        assert spectrum.outliers == pytest.approx(s.eta * (x[:-4:-1] - s.epsilon), rel=0.04)
    assert len(hd.learned_spectrum(hd.solve(BASE)).outliers) == 0


def test_only_a_sampled_law_has_a_sample_and_it_has_the_laws_rank_and_second_moment():
    problem = hd.Problem(hd.Product(0.25), alpha=1, weight_decay=1, model="untied", width=0.1)
    solution = hd.solve(problem)
    sample = hd.learned_spectrum(solution).sample
    assert np.all(np.diff(sample) <= 0)
    assert [np.mean(sample > 0), np.mean(sample**2)] == pytest.approx([0.1, solution.q])
    tied = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.1)
    assert hd.learned_spectrum(hd.solve(tied)).sample is None
