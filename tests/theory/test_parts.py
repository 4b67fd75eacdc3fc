"""Other losses, widths, tokens and students, against closed forms and against each other."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.theory import limits, scope

MP = hd.MarchenkoPastur
BASE = hd.Problem(MP(0.5), alpha=0.4, weight_decay=0.01, noise=0.5)
RESULTS = ("test_error", "train_loss", "m", "q", "rank")
VARIANCES = np.linspace(0.4, 1.6, 60)


def results(solution):
    return [getattr(solution, name) for name in RESULTS]


def kinds(solution):
    return [caveat.kind for caveat in solution.caveats]


def integral(spectrum, power):
    nodes, weights = np.polynomial.legendre.leggauss(200)
    theta, total = np.pi * (nodes + 1) / 2, 0.0
    for low, high in spectrum.support:
        y = low + (high - low) * (1 - np.cos(theta)) / 2
        total += (spectrum.pdf(y) * np.sin(theta) * weights) @ y**power * np.pi * (high - low) / 4
    return total


@given(st.floats(0.05, 2), st.floats(0.01, 1), st.floats(0, 1), st.sampled_from([0.2, 1]))
def test_a_quadratic_network_obeys_its_closed_equations(alpha, decay, noise, width):
    s = hd.solve(hd.Problem(MP(0.5), alpha, decay, noise, 1, width=width, loss="linear"))
    assert s.eta == pytest.approx(1, abs=1e-5)
    assert s.mse + noise / 2 == pytest.approx(2 * alpha * s.delta**2, rel=1e-4)
    assert s.test_error == pytest.approx(2 * s.mse + noise, rel=1e-6)


@pytest.mark.parametrize("loss", ["square", "cross_entropy", "linear"])
@pytest.mark.parametrize("causal", [False, True])
def test_an_exact_fit_sees_only_the_count_of_revealed_scores(loss, causal):
    problem = BASE.replace(loss=loss, causal=causal, beta=0.5, target_beta=0.5)
    problem = problem.replace(alpha=0.15 / problem.constraints, weight_decay=1e-8)
    paper = BASE.replace(alpha=0.075, weight_decay=0)
    assert hd.solve(problem).mse == pytest.approx(hd.solve(paper).mse, rel=2e-3)
    edge = hd.thresholds(problem).interpolation * problem.constraints
    assert edge == pytest.approx(0.306964, abs=1e-6)  # the published value


def test_a_convex_loss_has_no_jumps_on_the_peak():
    s = hd.solve(BASE.replace(alpha=0.22, weight_decay=1e-5, loss="cross_entropy"))
    assert s.jump_share == 0 and s.replicon < 1 and not s.caveats


@pytest.mark.parametrize("causal", [False, True])
def test_a_loss_of_ones_own_has_the_theory_of_its_built_in_twin(causal):
    own = hd.Loss(lambda logits, target: (logits - target).square().sum((-2, -1)))
    problem = BASE.replace(weight_decay=0.3, causal=causal)
    expected = results(hd.solve(problem.replace(loss="linear")))
    assert results(hd.solve(problem.replace(loss=own))) == pytest.approx(expected, rel=1e-5)


def test_a_stored_solution_is_never_served_for_a_changed_function(tmp_path):
    weight = [1.0]
    own = hd.Loss(lambda logits, target: weight[0] * (logits - target).square().sum((-2, -1)))
    problem = BASE.replace(loss=own, tokens=1, weight_decay=1e-3, alpha=5)
    for solve in (hd.solve, hd.learning_curve):
        errors = []
        for weight[0] in (1.0, 2.0, 1.0):
            errors.append(np.ravel(solve(problem, store=tmp_path).test_error)[0])
        assert errors[1] == pytest.approx(2 * errors[0], rel=0.01) and errors[2] == errors[0]
    assert len(hd.read_store(tmp_path)) == 4


@pytest.mark.parametrize("width", [0.05, 0.25])
def test_a_narrow_spectrum_has_its_width_and_a_gap(width):
    s = hd.solve(BASE.replace(width=width))
    spectrum, gap = hd.learned_spectrum(s), s.eta * (s.cut - s.epsilon)
    assert s.rank == width and s.replicon is None and gap > 0.5
    assert spectrum.support[0][0] == pytest.approx(gap)
    assert spectrum.pdf(gap / 2) == 0 and spectrum.cdf(gap / 2) == pytest.approx(1 - width)
    assert [integral(spectrum, 0), integral(spectrum, 2)] == pytest.approx([width, s.q], rel=1e-4)


def test_the_narrow_theory_meets_the_wide_one_at_its_rank():
    wide = hd.solve(BASE)
    width = 0.999 * wide.rank
    narrow = hd.solve(BASE.replace(width=width, weight_decay=0.01 / width**0.5))
    assert narrow.cut > narrow.epsilon
    assert results(narrow) == pytest.approx(results(wide), rel=2e-3)


@pytest.mark.parametrize(
    ("width", "alpha", "warned"),
    # Training at d = 100 is 15% and 14% below the first two, and within 2% of the others.
    [(0.05, 0.06, True), (0.1, 0.1, True), (0.1, 0.03, False), (0.1, 0.3, False)],
)
def test_a_narrow_student_warns_on_its_peak_even_without_jumps(width, alpha, warned):
    changes = {"width": width, "alpha": alpha, "weight_decay": 0.01 / width**0.5}
    solution = hd.solve(BASE.replace(loss="cross_entropy", **changes))
    assert kinds(solution) == ["width"] * warned


def test_thresholds_know_the_width():
    clean = BASE.replace(noise=0, weight_decay=0)
    edges = {width: hd.thresholds(clean.replace(width=width)) for width in (0.1, 0.5, 0.55, 1)}
    assert edges[0.1].perfect_recovery is None
    assert edges[0.1].interpolation == pytest.approx(0.1 * 1.9 / 4)  # its parameters over 2 d²
    assert edges[0.5].perfect_recovery == pytest.approx(edges[0.5].bayes_recovery)
    edge = edges[0.55].perfect_recovery
    assert edges[0.5].perfect_recovery < edge < edges[1].perfect_recovery
    below, above = (
        hd.solve(clean.replace(width=0.55, alpha=factor * edge, weight_decay=1e-8))
        for factor in (0.97, 1.03)
    )
    assert above.mse < 1e-6 < 1e-3 < below.mse
    assert hd.solve(clean.replace(width=0.1, alpha=1)).test_error > 0.1


def test_the_best_width_beats_the_others():
    problem = BASE.replace(target=MP(0.2), alpha=0.6, weight_decay=0.003)
    best = hd.best_width(problem)
    others = hd.learning_curve(problem, width=[0.05, 0.15, 0.3, 0.6, 1])
    assert best.problem.width < 0.3 and best.test_error < others.test_error.min()
    row = hd.learning_curve(problem, width="best").iloc[0]
    assert (row.best, row.width) == (True, best.problem.width)


@pytest.mark.parametrize(("alpha", "decay", "noise"), [(0.2, 3e-4, 0.5), (0.1, 2e-3, 0.1)])
def test_no_cold_solve_beats_the_best_width_among_jumps(alpha, decay, noise):
    problem = hd.Problem(MP(0.1), alpha, decay, noise)
    cold = [hd.solve(problem.replace(width=width)).test_error for width in (0.05, 0.1, 0.2, 1)]
    assert hd.best_width(problem).test_error <= 1.002 * min(cold)


def test_width_and_weight_decay_can_both_be_best():
    problem = hd.Problem(hd.Eigenvalues([3, 3, 2, 2] + [0] * 16), 0.6, 0.1, 0.5)
    both = hd.best_width(problem, weight_decay="best")
    assert both.test_error < hd.best_width(problem).test_error
    assert both.test_error < hd.best_weight_decay(problem).test_error
    row = hd.learning_curve(problem, width="best", weight_decay="best").iloc[0]
    assert (row.width, row.weight_decay) == (0.2, both.problem.weight_decay)


def test_a_target_that_fixes_d_has_whole_columns():
    problem = BASE.replace(target=hd.PowerLaw(1, 50))
    assert results(hd.solve(problem.replace(width=0.051))) == results(
        hd.solve(problem.replace(width=0.06))
    )


def test_a_loss_may_be_negative():
    lowered = hd.Loss(lambda logits, target: (logits - target).square().sum((-2, -1)) - 5)
    problem = BASE.replace(loss="linear", tokens=1)
    for find in (hd.solve, hd.best_weight_decay):
        expected = find(problem).test_error - 5
        assert find(problem.replace(loss=lowered)).test_error == pytest.approx(expected, abs=1e-3)


def test_the_best_weight_decay_looks_past_the_nearest_valley():
    problem = hd.Problem(MP(12), alpha=0.24, weight_decay=0)
    assert hd.best_weight_decay(problem).test_error == hd.solve(problem).test_error < 0.34


@pytest.mark.parametrize("law", ["gaussian", "sphere"])
def test_an_isotropic_covariance_only_rescales(law):
    """C = c𝟙 multiplies the whitened S and S0 by c, and divides the weight decay by it."""
    values = np.linspace(0, 2, 60)
    tokens = hd.Tokens(law, covariance=np.full(60, 1.5))
    scaled = hd.solve(BASE.replace(target=hd.Matrix(np.diag(values)), inputs=tokens))
    white = BASE.replace(target=hd.Eigenvalues(1.5 * values), inputs=law, weight_decay=0.01 / 1.5)
    assert results(scaled) == pytest.approx(results(hd.solve(white)), rel=1e-5)


def test_rows_enter_through_their_covariance_and_spread():
    rows = np.random.default_rng(0).standard_normal((30_000, 60))
    rows *= np.sqrt(60 * VARIANCES) / np.linalg.norm(rows, axis=1, keepdims=True)
    pool, law = hd.Tokens.from_array(rows), hd.Tokens("sphere", VARIANCES)
    assert pool.spread == pytest.approx(-2, abs=0.02)
    first, second = (results(hd.solve(BASE.replace(inputs=tokens))) for tokens in (pool, law))
    assert first == pytest.approx(second, rel=0.01)
    assert "tokens" in kinds(hd.solve(BASE.replace(inputs=hd.Tokens.from_array(rows[:300]))))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hd.Tokens("uniform"), "inputs must be one of"),
        (lambda: hd.Tokens(covariance=np.ones((3, 3))), "singular"),
        (lambda: hd.Tokens(covariance=[1, -1]), "positive definite"),
        (lambda: hd.Tokens(covariance=[[1, 0.5], [0, 1]]), r"symmetric, but entry \[0, 1\]"),
        (lambda: hd.Tokens(covariance=np.ones((2, 3))), r"shape \(2, 3\)"),
        (lambda: hd.Tokens(covariance=[1, np.nan]), r"finite, but entry \[1\]"),
        (lambda: hd.Tokens.from_array(np.eye(5)), "at least 10 tokens"),
        (lambda: hd.Tokens.from_array(np.ones((9, 2))), "covariance of rows .* singular"),
        (lambda: hd.Tokens.from_array(np.full((9, 2), np.inf)), "finite"),
        (
            lambda: hd.Problem(hd.PowerLaw(1, 9), 1, 1, inputs=hd.Tokens(covariance=[1, 2])),
            "size 2",
        ),
        (lambda: hd.Matrix(np.ones((2, 3))), "square"),
        (lambda: BASE.replace(target=hd.Matrix([[1, 2], [0, 1]])), "model must be untied"),
        (lambda: BASE.replace(target=hd.Product(0.2)), "model must be untied"),
        (lambda: BASE.replace(loss=print), r"Loss\(function\)"),
        (lambda: BASE.replace(causal="no"), "causal"),
        (lambda: MP(0.5, name="two\nlines"), "name"),
    ],
)
def test_bad_parts_are_refused_with_the_cause(make, message):
    with pytest.raises(hd.InputError, match=message):
        make()


def test_an_untied_solution_is_repeatable_and_counts_its_sampling(tmp_path):
    problem = BASE.replace(model="untied", weight_decay=0.05)
    s, again = hd.solve(problem, store=tmp_path), hd.solve(problem)
    assert results(s) == pytest.approx(results(again), rel=1e-9)
    assert 0 < s.sampling_error < s.quadrature_error < 0.03 and s.residual <= 1e-4
    assert s.test_error > hd.solve(problem.replace(model="tied")).test_error
    spectrum = hd.learned_spectrum(hd.solve(problem, store=tmp_path))
    assert [integral(spectrum, 0), integral(spectrum, 2)] == pytest.approx([s.rank, s.q], rel=0.02)
    assert hd.solve(problem.replace(weight_decay=5)).rank == 0


@pytest.mark.parametrize(
    ("changes", "modes"),
    [
        ({"inputs": hd.Tokens("sphere", VARIANCES), "width": 0.3}, 0),
        ({"inputs": "student", "causal": True}, 0),
        ({"target": hd.PowerLaw(1, 40), "weight_decay": 0.3}, 2),
    ],
)
def test_a_spectrum_has_mass_one_and_second_moment_q_also_from_the_store(changes, modes, tmp_path):
    first, second = (hd.solve(BASE.replace(**changes), modes=modes, store=tmp_path) for _ in "12")
    assert first == second and kinds(first) == kinds(second)
    spectrum = hd.learned_spectrum(second)
    assert spectrum.atom + integral(spectrum, 0) == pytest.approx(1, abs=1e-3)
    assert integral(spectrum, 2) == pytest.approx(first.q, rel=1e-3)


def test_heavy_tails_have_a_caveat_and_other_lengths_do_not():
    problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.5, 0.01, 0.5)
    assert kinds(hd.solve(problem.replace(inputs="student"))) == ["tokens"]
    assert kinds(hd.solve(problem.replace(inputs="sphere"))) == []


def test_a_dominant_mode_is_a_caveat_until_it_is_kept_apart():
    problem = hd.Problem(hd.Eigenvalues([80**0.5] + [0] * 79), 0.1, 0.01, noise=0.1)
    plain, apart = hd.solve(problem, modes=0), hd.solve(problem)
    assert kinds(pickle.loads(pickle.dumps(plain))) == ["dominant_mode"]
    assert "kurtosis of 6" in plain.caveats[0] and "auto" in plain.caveats[0]
    assert "dominant_mode" not in kinds(apart) and apart.test_error > plain.test_error
    assert set(hd.state_evolution(problem, 2).caveat_kinds) == {"dominant_mode"}
    assert not hd.solve(problem.replace(target=hd.Eigenvalues([1] * 7 + [0] * 73)), modes=0).caveats


def test_weak_modes_change_nothing_when_kept_apart():
    problem = BASE.replace(target=hd.Eigenvalues(np.linspace(0, 2, 2000)))
    assert results(hd.solve(problem, modes=1)) == pytest.approx(
        results(hd.solve(problem)), rel=5e-3
    )


def test_state_evolution_warns_of_jumps():
    table = hd.state_evolution(BASE.replace(alpha=0.22, weight_decay=1e-5), 25)
    assert table.caveat_kinds[0] == "" and table.caveat_kinds.str.contains("jumps").any()


FEATURES = {
    "loss": {"loss": "cross_entropy"},
    "own loss": {"loss": hd.Loss(lambda a, b: (a - b).square().sum((-2, -1)))},
    "mask": {"causal": True},
    "seq2seq": {"task": "seq2seq"},
    "length": {"inputs": "sphere"},
    "covariance": {"inputs": hd.Tokens(covariance=VARIANCES)},
    "heads": {"heads": 2, "target_heads": 2},
    "ridgeless": {"weight_decay": 0},
    "positions": {"inputs": hd.Tokens(positions=0.5)},
    "rotary": {"rotary": 100},
}


@pytest.mark.parametrize("model", ["tied", "direct", "untied"])
def test_only_no_weight_decay_is_ever_refused(model):
    for first, second in itertools.combinations_with_replacement(FEATURES.values(), 2):
        try:
            problem = BASE.replace(model=model, **first | second)
        except hd.InputError:
            continue
        if problem.weight_decay == 0 and not scope.exact_prior(problem):
            with pytest.raises(hd.InputError, match="no theory; it has one without weight_decay=0"):
                hd.solve(problem)
        else:
            assert limits.check_solvable(problem) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.solve(BASE.replace(model="untied", tokens=16)), "1 to 8, not 16"),
        (lambda: hd.solve(BASE.replace(model="untied", tokens=9)), "1 to 8, not 9"),
        (lambda: hd.solve(BASE.replace(width=1e-12)), "width must be"),
        (lambda: hd.solve(BASE.replace(target=hd.PowerLaw(1, 50), width=0.009)), "no column"),
        (lambda: hd.bayes_optimal(BASE.replace(rotary=100)), "not known for rotary"),
        (lambda: hd.solve(BASE, modes=2), "list of eigenvalues"),
        (lambda: hd.solve(BASE.replace(target=hd.PowerLaw(1, 5)), modes=4), "0 to 3"),
        (lambda: hd.thresholds(BASE.replace(inputs="sphere")), "thresholds are for"),
        (lambda: hd.bayes_optimal(BASE.replace(loss="cross_entropy")), "not known"),
        (lambda: hd.bayes_optimal("problem"), "must be a Problem"),
        (lambda: hd.best_width(BASE.replace(model="direct")), "best width"),
        (lambda: hd.solve(BASE.replace(model="direct", noise=0, alpha=7.6e8)), "rounding"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(hd.InputError, match=message):
        call()


def test_perfect_recovery_has_no_error_at_any_temperatures():
    s = hd.solve(hd.Problem(MP(0.5), alpha=1, weight_decay=0, beta=1.9, target_beta=0.39))
    assert (s.test_error, s.quadrature_error, s.caveats) == (0, 0, ())


@pytest.mark.parametrize(("alpha", "noise"), [(1e-9, 1e6), (1e-9, 0), (1, 1e6), (1e12, 1e6)])
def test_the_bayes_error_in_the_corners_is_that_of_a_linear_estimate(alpha, noise):
    """With next to no signal, or next to no noise on a full-rank target, nothing does better."""
    floor = hd.bayes_optimal(BASE.replace(target=MP(2), alpha=alpha, noise=noise))
    blur = (floor.mse + noise / 2) / (4 * alpha)
    assert floor.mse == pytest.approx(blur / (1 + blur), rel=1e-5) and floor.mse <= 1


@pytest.mark.parametrize("target", [MP(0.5), hd.PowerLaw(1, 50), hd.Eigenvalues([3, 2, 0, 0])])
@pytest.mark.parametrize("model", ["tied", "direct"])
def test_a_density_keeps_its_mass_with_endless_data(target, model):
    spectrum = hd.learned_spectrum(hd.solve(BASE.replace(target=target, alpha=5e11, model=model)))
    assert spectrum.atom + integral(spectrum, 0) == pytest.approx(1, abs=1e-6)
