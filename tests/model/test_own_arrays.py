"""Tokens and targets from the user's own arrays."""

import numpy as np
import pytest
import torch

import hdattention as hd

D = 12
RNG = np.random.default_rng(0)
U, V = RNG.standard_normal((2, D, 4))
VARIANCES = np.linspace(0.5, 2, D)
K = np.array([[1, 0.6, -0.2], [0.6, 1, 0.3], [-0.2, 0.3, 1]])
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.1, tokens=3)


def draw(law, n, T=3, d=D):
    law.fill(np.random.default_rng(1), x := np.empty((n, T, d), np.float32))
    return x


@pytest.mark.parametrize("hold", [torch.nn.Parameter, torch.Tensor.bfloat16, list])
def test_every_part_takes_tensors(hold):
    S = torch.tensor([[2.0, 1], [1, 2]])
    rows = torch.tensor([[1.0, 0], [0, 1], [1, 1], [2, 0]])
    parts = [(hd.Matrix, S), (hd.Matrix.from_factors, rows), (hd.Eigenvalues, S[0])]
    parts += [(hd.Tokens.from_array, rows), (lambda C: hd.Tokens(covariance=C), S)]
    parts += [(lambda K: hd.Tokens(positions=K), S / 2)]
    parts += [(lambda S: hd.measure_terms(S, S, outliers=1), S)]
    for make, tensor in parts:
        assert make(hold(tensor)) == make(tensor.numpy())
        with pytest.raises(hd.InputError, match="masked entries"):
            make(np.ma.masked_equal(tensor.numpy(), 1))


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("d", [40, 400])
def test_a_matrix_in_half_precision_keeps_its_rank(kind, d):
    W = torch.from_numpy(np.random.default_rng(0).standard_normal((d, d // 2)))
    target = hd.Matrix((W @ W.T / d).to(kind))
    assert target.semidefinite and target.rank == 0.5


def test_factors_give_their_product_and_are_told_apart():
    target = hd.Matrix.from_factors(U, V)
    queries, keys = target.factors(D, RNG)
    np.testing.assert_allclose([target.matrix, queries @ keys.T], [U @ V.T / np.sqrt(4 * D)] * 2)
    tied, turned = hd.Matrix.from_factors(U), hd.Matrix.from_factors(U[:, ::-1])
    assert tied == hd.Matrix.from_factors(U, U) and tied.semidefinite and tied.rank == 4 / D
    assert len({target, tied, turned, hd.Matrix(tied.matrix)}) == 4


@pytest.mark.parametrize("target", [hd.MarchenkoPastur(0.5), hd.Product(0.25)], ids=str)
def test_drawn_factors_multiply_to_the_drawn_target(target):
    queries, keys = target.factors(D, np.random.default_rng(0))
    np.testing.assert_allclose(queries @ keys.T, target.sample(D, np.random.default_rng(0)))


@pytest.mark.parametrize("law", ["gaussian", "sphere", "rademacher"])
def test_sequences_give_back_the_law_that_drew_them(law):
    tokens = hd.Tokens(law, VARIANCES, positions=K)
    pool = hd.Tokens.from_array(draw(tokens, 20_000))
    np.testing.assert_allclose(pool.covariance, np.diag(VARIANCES), atol=0.04)
    np.testing.assert_allclose(pool.correlation(3), K, atol=0.01)
    assert pool.spread == pytest.approx(tokens.spread, abs=0.1)
    assert not pool.doubts(alpha=1, tokens=3)


def test_sequences_are_drawn_whole():
    x = RNG.standard_normal((10, 3, D)).astype(np.float32)
    drawn = draw(hd.Tokens.from_array(x), 200)
    assert {each.tobytes() for each in drawn} == {each.tobytes() for each in x}
    assert hd.Tokens.from_array(x) != hd.Tokens.from_array(x.reshape(-1, D))


def test_one_number_is_a_correlation_that_decays_with_distance():
    expected = [[1, -0.5, 0.25], [-0.5, 1, -0.5], [0.25, -0.5, 1]]
    assert hd.Tokens(positions=-0.5).correlation(3).tolist() == expected
    assert PROBLEM.replace(inputs=hd.Tokens(positions=0)) == PROBLEM
    assert len({hd.Tokens(positions=each) for each in (0.5, 0.5, 0.50000001, K, None)}) == 4


def _pools():
    x = np.random.default_rng(2).standard_normal((4000, 2, 30))
    rows, long, swapped = x.reshape(-1, 30), x.reshape(-1, 30).copy(), x.copy()
    long[:80] *= 10
    swapped[:, 1] += np.roll(x[:, 0], 1, axis=1)
    repeated = np.tile(rows[:100], (80, 1))
    return {
        "as varied as": [repeated, repeated + 0.01 * rows, rows[:100]],
        "far longer": [long],
        "squared length": [long, rows * (np.arange(8000) % 2)[:, None]],
        "come twice": [x[:500], np.tile(x[:500], (8, 1, 1))],
        "": [rows, x, np.sign(rows), swapped],
    }


@pytest.mark.parametrize("cause", _pools())
def test_a_doubt_follows_from_what_the_rows_are(cause):
    for pool in _pools()[cause]:
        doubts = hd.Tokens.from_array(pool).doubts(alpha=0.3, tokens=2)
        assert cause in " ".join(doubts) if cause else not doubts


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: hd.Tokens(positions=1), "above -1 and below 1, not 1"),
        (lambda: hd.Tokens(positions=np.nan), "finite"),
        (lambda: hd.Tokens(positions=True), "a number or"),
        (lambda: hd.Tokens(positions=[1, 0.5]), r"shape \(2,\)"),
        (lambda: hd.Tokens(positions=np.eye(65)), "up to 64"),
        (lambda: hd.Tokens(positions=2 * K), "1 on its diagonal, not 2"),
        (lambda: hd.Tokens(positions=np.zeros((2, 2))), "1 on its diagonal, not 0"),
        (lambda: hd.Tokens(positions=np.triu(K)), "symmetric"),
        (lambda: hd.Tokens(positions=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: hd.Tokens("uniform"), "inputs must be one of"),
        (lambda: PROBLEM.replace(inputs=hd.Tokens(positions=np.eye(2))), "tokens must be 2"),
        (lambda: PROBLEM.replace(inputs=hd.Tokens.from_array(U.reshape(6, 4, 2))), "must be 4"),
        (lambda: hd.Tokens.from_array(np.stack([U, U], 1)), "between positions.*repeat"),
        (lambda: hd.Tokens.from_array(np.stack([U, 0 * U], 1)), "padding"),
        (lambda: hd.Tokens.from_array(np.ones((2, 65, 2))), "T up to 64"),
        (lambda: hd.Tokens.from_array(np.ones((9, 0, 2))), "at least 4 tokens"),
        (lambda: hd.Tokens.from_array(np.ones((2, 2, 2, 2))), r"shape \(2, 2, 2, 2\)"),
        (lambda: hd.Matrix.from_factors(U[0]), "U must be a real d × p0"),
        (lambda: hd.Matrix.from_factors(U[:, :0]), "U must be"),
        (lambda: hd.Matrix.from_factors(U, V.T), r"V must .* \(12, 4\), not of shape \(4, 12\)"),
        (lambda: hd.Matrix.from_factors(U, V * np.inf), "V must be finite"),
        (lambda: hd.Matrix.from_factors(U).factors(5, RNG), "d must be 12"),
        (lambda: hd.Product(0.01).factors(5, RNG), "no column"),
        (lambda: PROBLEM.replace(target=hd.Matrix.from_factors(U, 2 * U), rotary=30), "different"),
        (lambda: hd.Penalty("nuclear"), "takes a function"),
    ],
)
def test_bad_parts_are_refused_with_their_cause(make, cause):
    with pytest.raises(hd.InputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("count", "long", "doubted"), [(8000, 0, False), (8000, 80, True), (200, 0, True)]
)
def test_the_theory_has_a_caveat_just_where_training_on_the_rows_leaves_it(count, long, doubted):
    rng = np.random.default_rng(3)
    W, rows = rng.standard_normal((50, 25)), rng.standard_normal((count, 50))
    rows[:long] *= 5
    inputs = hd.Tokens.from_array(np.tile(rows, (8000 // count, 1)))
    problem = hd.Problem(hd.Matrix.from_factors(W), 0.4, 0.03, 0.3, inputs=inputs)
    theory, runs = hd.solve(problem), hd.sweep(problem, seeds=3, workers=1)
    gap = max(abs(runs[y].mean() / getattr(theory, y) - 1) for y in ("train_loss", "mse"))
    assert (gap > 0.2) == ("tokens" in [caveat.kind for caveat in theory.caveats]) == doubted


def test_the_theory_meets_training_on_sequences_whose_positions_differ_in_size():
    rng = np.random.default_rng(0)
    W, u = rng.standard_normal((60, 30)), rng.standard_normal((10_000, 2, 60))
    x = np.array([[1.2, 0], [0.35, 0.6]]) @ u * np.sqrt(np.linspace(0.5, 1.5, 60))
    problem = hd.Problem(hd.Matrix.from_factors(W), 0.4, 0.03, 0.3, inputs=hd.Tokens.from_array(x))
    theory, runs = hd.solve(problem), hd.sweep(problem, seeds=3, workers=1)
    assert not theory.caveats
    for name in ("test_error", "train_loss"):
        assert runs[name].mean() == pytest.approx(getattr(theory, name), rel=0.05)
