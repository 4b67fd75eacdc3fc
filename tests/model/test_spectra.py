"""Round-off becomes zero, and true eigenvalues do not."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import torch

import hdattention as hd


@pytest.fixture
def saved(tmp_path):
    """The target that an array gives after a trip through a .npy file, or through text."""

    def saved(array, text_format=None):
        path = tmp_path / "spectrum.npy"
        if text_format:
            np.savetxt(path, array, text_format)
        else:
            np.save(path, array)
        return hd.Eigenvalues.from_file(path)

    return saved


def rotated(values, seed=0):
    basis = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values),) * 2))[0]
    matrix = (basis * values) @ basis.T
    return (matrix + matrix.T) / 2


def kept(target):
    return np.count_nonzero(target.values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rank", [1, 20, 98, 99, 100])
def test_a_list_and_its_matrix_agree_in_rank(saved, rank, dtype):
    for seed in range(3):
        S = rotated(np.pad(np.linspace(30, 1, rank), (0, 100 - rank)), seed).astype(dtype)
        values = np.linalg.eigvalsh(S)
        lists = [values, values.tolist(), np.abs(values), values.clip(0)]
        lists += [scipy.linalg.eigvalsh(S), scipy.linalg.svdvals(S)]
        targets = [hd.Matrix(S), saved(S), saved(values), saved(values, "%.18e")]
        targets += map(hd.Eigenvalues, lists)
        if rank < 90:  # then some are negative, which tells the precision
            targets += [saved(values, "%.6g"), saved(np.linalg.eigvalsh(S.astype(float)))]
        assert list(map(kept, targets)) == [rank] * len(targets)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_a_product_keeps_its_rank_in_any_precision(dtype):
    U, V = torch.tensor(np.random.default_rng(0).standard_normal((2, 120, 10))).to(dtype)
    two_valued = torch.tensor([[0.33], [0.7]] * 60, dtype=dtype)
    assert kept(hd.Matrix(U @ U.T)) == 10
    assert kept(hd.Matrix(two_valued @ two_valued.T)) == 1
    assert kept(hd.Matrix(U @ V.T)) == 10


# Each has true values that the worst case of round-off, ε times the norm, would cover.
TAILS = {
    "geometric": lambda eps: np.pad(np.geomspace(1, eps / 3, 294), (0, 6)),
    "spike over a bulk": lambda eps: np.pad([1, *np.linspace(3 * eps, eps, 149)], (0, 150)),
    "spike over two": lambda eps: np.pad([1, 2 * eps, eps], (0, 297)),
}


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("tail", TAILS)
def test_values_ten_times_the_noise_are_kept_in_every_form(saved, tail, dtype):
    true = TAILS[tail](float(np.finfo(dtype).eps))
    S = rotated(true).astype(dtype)
    values = np.linalg.eigvalsh(S.astype(float))[::-1]
    clear = np.count_nonzero(true > 10 * np.abs(values - true).max())
    assert clear > 1
    targets = [hd.Matrix(S), saved(S)]
    if dtype == np.float32:  # a list may not be as negative as half precision makes it
        targets += [hd.Eigenvalues(values.tolist()), saved(values.astype(dtype))]
        targets += [saved(values, "%.6g")]
    for target in targets:
        assert clear <= kept(target) <= np.count_nonzero(true)


@pytest.mark.parametrize(("dtype", "floor"), [(np.float16, 2e-3), (np.float32, 1e-6)])
def test_a_floor_with_no_negative_value_is_no_noise(dtype, floor):
    S = rotated([1] + [floor] * 99).astype(dtype)
    assert hd.Matrix(S).rank == 1
    assert hd.Eigenvalues(np.linalg.eigvalsh(S.astype(np.float32))).rank == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gamma", [0.6, 3, 10])
def test_a_power_law_keeps_its_small_values(saved, gamma, dtype):
    values = np.pad(np.arange(1, 301) ** -float(gamma), (0, 5)).astype(dtype)
    assert hd.Eigenvalues(values).values.tolist() == values.tolist()
    assert kept(saved(np.diag(values))) == 300


@pytest.mark.parametrize("values", [[10**9, 1], [1, 1e-9, 1e-9], [0, 0]])
def test_typed_values_are_used_as_given(values):
    assert hd.Eigenvalues(values).values.tolist() == values


def test_a_diagonal_in_half_precision_is_used_as_given():
    assert hd.Matrix(np.diag(np.float16([1, 1e-4]))).rank == 1


def test_a_grid_of_long_power_laws_holds_few_of_them():
    targets = [hd.PowerLaw(1 + i / 20, 10**5) for i in range(20)]
    tracemalloc.start()
    assert all(t.second_moment == pytest.approx(1) and t.rank == 1 for t in targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * targets[0].values.nbytes
