"""The sampled prior, against the exact one, against sampled scores, and against training."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.theory.sampled import size
from hdattention.theory.sampled.iteration import Mixer
from hdattention.theory.sampled.law import Layout
from hdattention.theory.sampled.solver import JUDGED, draws, solve_sampled

MP = hd.MarchenkoPastur
BASE = hd.Problem(MP(0.25), alpha=0.6, weight_decay=0.03, noise=0.3)
UNTIED = BASE.replace(target=hd.Product(0.25), model="untied", alpha=1)
VARIANCES = np.linspace(0.4, 1.6, 48)
RAMP = hd.Matrix(np.diag(np.linspace(0, 2, 48)[np.arange(48) * 7 % 48]))


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(size, "SIDE", 40)


def judged(solution):
    return np.array([getattr(solution, name) for name in JUDGED])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model": "direct", "loss": "linear", "tokens": 1},
        {"width": 0.2, "loss": "cross_entropy", "causal": True, "tokens": 3},
        {"inputs": "student", "beta": 0.5, "target_beta": 0.8},
        {"inputs": hd.Tokens("sphere", 2 * VARIANCES), "target": RAMP, "task": "seq2seq"},
        {"noise": 0, "alpha": 2},
    ],
    ids=str,
)
def test_both_priors_agree_within_the_reported_error(changes):
    problem = BASE.replace(**changes)
    exact, sampled = hd.solve(problem), solve_sampled(problem)
    assert judged(sampled) == pytest.approx(judged(exact), rel=sampled.sampling_error)
    assert 0 < sampled.sampling_error < 0.03
    assert sampled.rank == pytest.approx(exact.rank, abs=0.02)
    assert sampled.excess_error == pytest.approx(exact.excess_error, rel=0.05)
    y = np.linspace(-1, 5, 50) + 1e-3
    laws = [hd.learned_spectrum(solution).cdf(y) for solution in (exact, sampled)]
    assert laws[1] == pytest.approx(laws[0], abs=0.04)


def test_the_covariance_of_scores_is_that_of_sampled_tokens():
    """Rotary and correlated positions together, on tokens of one length."""
    rng, law = np.random.default_rng(0), hd.Tokens("sphere", positions=0.6)
    problem = UNTIED.replace(tokens=3, loss="linear", rotary=5, inputs=law, width=0.2)
    layout, scores = Layout(problem), next(draws(problem)).prior.law
    d = scores.d
    U, V = rng.standard_normal((2, 1, d, 20)) * (20 * d) ** -0.25
    rotary, x = hd.Rotary(5), np.empty((20_000, 3, d), np.float32)
    law.fill(rng, x)
    queries, keys = (rotary.turn(x @ W[0], np.arange(3)) for W in (U, U + V))
    h = np.tensordot(queries @ keys.mT / d**0.5, layout.patterns / 2, ((1, 2), (1, 2)))
    S = rotary.matrices(U, U + V, layout.distances)[0]
    expected = scores.covariance(S, S)
    assert np.cov(h.T) == pytest.approx(expected, abs=0.04 * expected.max())
    other = rng.standard_normal(expected.shape)
    blocks = rng.standard_normal(scores.blocks(other).shape)
    assert np.vdot(scores.over_coordinates(blocks), other) == pytest.approx(
        np.vdot(blocks, scores.blocks(other))
    )


def test_a_tighter_accuracy_is_met_or_refused(small):
    exact, tight = hd.solve(BASE), solve_sampled(BASE, 0.01)
    assert tight.quadrature_error <= 0.01 < solve_sampled(BASE).sampling_error
    assert judged(tight) == pytest.approx(judged(exact), rel=0.01)
    with pytest.raises(hd.ConvergenceError, match="accuracy of"):
        hd.solve(UNTIED.replace(rotary=30, inputs=hd.Tokens(covariance=[1] * 8)), accuracy=0.01)


def test_a_rank_below_one_column_has_a_caveat(monkeypatch):
    monkeypatch.setattr(size, "SIDE", 20)
    monkeypatch.setattr(size, "REACH", 20)
    low, whole = (hd.solve(UNTIED.replace(target=hd.Product(k))) for k in (0.002, 0.025))
    assert "whole columns" in " ".join(low.caveats)
    assert "whole columns" not in " ".join(whole.caveats)


def test_rare_strong_modes_get_a_side_that_holds_them_or_a_caveat(monkeypatch):
    spiked = BASE.replace(target=hd.Eigenvalues([12.0] * 10 + [0.3] * 1990), model="untied")
    assert size.sized_student(spiked, 100).student.d == 200
    monkeypatch.setattr(size, "SIDE", 20)
    monkeypatch.setattr(size, "REACH", 20)
    assert "strong modes" in " ".join(hd.solve(spiked).caveats)


@given(st.floats(0.04, 1), st.floats(0.04, 1), st.sampled_from([0.25, 0.5, 1]))
def test_the_side_leaves_whole_pairs_to_turn(kappa0, width, fraction):
    rotary = hd.Rotary(100, fraction)
    student = size.sized_student(
        BASE.replace(target=MP(kappa0), width=width, rotary=rotary), 100
    ).student
    for p in (student.p, round(kappa0 * student.d)):
        assert 2 * len(rotary.frequencies(p)) == int(fraction * p)


def test_a_penalty_that_is_weight_decay_changes_nothing(small):
    own = hd.Penalty(lambda U, V: (U.square().sum() + V.square().sum()) / 2)
    ours, expected = (solve_sampled(UNTIED.replace(regulariser=r), rough=True) for r in (own, None))
    assert judged(ours) == pytest.approx(judged(expected), rel=5e-3)


def test_an_untied_student_has_iterates_and_best_values(small):
    table, solution = hd.state_evolution(UNTIED, 12), hd.solve(UNTIED)
    assert table["test_error"].iloc[-1] == pytest.approx(solution.test_error, rel=0.05)
    assert table["m_hat"][1:].gt(0).all() and table["delta"].isna().all()
    best = hd.best_weight_decay(UNTIED)
    others = hd.learning_curve(UNTIED, weight_decay=best.problem.weight_decay * np.array([0.5, 2]))
    assert best.test_error < others["test_error"].min()
    assert hd.best_width(UNTIED.replace(alpha=3)).problem.width == pytest.approx(0.25, rel=0.2)


def test_the_columns_that_the_prior_drops_change_nothing(small, monkeypatch):
    problem = UNTIED.replace(inputs=hd.Tokens("sphere", VARIANCES), weight_decay=0.1)
    equations = next(draws(problem))
    few = Mixer().settle(equations, 1e-4)
    assert equations.prior.trained.point.V.shape[2] < equations.prior.student.p
    monkeypatch.setattr("hdattention.theory.sampled.weights.SPARE", 1000)
    assert few.q == pytest.approx(Mixer().settle(next(draws(problem)), 1e-4).q, abs=1e-3)


def test_symmetric_labels_leave_an_untied_student_symmetric(small):
    """The linear loss is known to do so. With a `Loss` the equations must find it out."""
    problem = BASE.replace(model="untied", loss="linear", alpha=0.3, weight_decay=0.02)
    own = problem.replace(loss=hd.Loss(lambda h, h0: (h - h0).square().sum((-2, -1))))
    known, found = (solve_sampled(each, rough=True) for each in (problem, own))
    assert found.test_error == pytest.approx(known.test_error, rel=0.03)


def quartic(W):
    S = W @ W.T
    return (W.square().sum() + S.square().sum() / len(W)) / 2


TILTED = hd.Tokens("sphere", VARIANCES)
PARTS = {
    "an ordinary head": UNTIED.replace(inputs=TILTED),
    "direct, with a covariance": BASE.replace(model="direct", inputs=TILTED),
    "rotary, tied": BASE.replace(rotary=30, width=0.25),
    "rotary, in part": UNTIED.replace(rotary=hd.Rotary(30, 0.5), width=0.25, causal=True, tokens=3),
    "positions": BASE.replace(inputs=hd.Tokens(positions=0.6), tokens=3, task="seq2seq"),
    "linear attention": UNTIED.replace(
        inputs=hd.Tokens(positions=0.6), loss="linear", task="seq2seq", weight_decay=0.3, alpha=1
    ),
    "both": UNTIED.replace(rotary=30, width=0.25, inputs=hd.Tokens(positions=0.5)),
    "a penalty": BASE.replace(regulariser=hd.Penalty(quartic)),
    "heads": BASE.replace(heads=2, target_heads=2, loss="cross_entropy", alpha=2, causal=True),
    "eight tokens": UNTIED.replace(tokens=8, alpha=0.1, loss="cross_entropy", causal=True),
}


@pytest.mark.parametrize("name", PARTS)
def test_training_agrees(name, small):
    """Both are at d = 48 or so, where each scatters by about 3%."""
    solution = solve_sampled(PARTS[name], rough=True)
    runs = hd.sweep(PARTS[name], 48, 2, start="target", workers=1)
    for column in ("test_error", "train_loss"):
        assert runs[column].mean() == pytest.approx(getattr(solution, column), rel=0.1), column
    if PARTS[name].rotary:
        shares = np.mean(list(runs["frequency_overlaps"]))
        assert shares == pytest.approx(solution.frequency_overlaps.mean(), rel=0.1)
