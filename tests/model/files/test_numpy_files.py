import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.linalg

import hdattention as hd
from hdattention.model.files.reading import read_array, read_eigenvalues

VALUES = [3.5, 1.25, 0.05, 0.0]


@pytest.mark.parametrize("shape", [(4,), (1, 4), (4, 1)])
def test_npy_lists_are_known_by_content_whatever_their_name(read, shape):
    assert read(np.reshape(VALUES, shape)).tolist() == VALUES


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_gives_its_eigenvalues_and_keeps_its_rank(read, dtype):
    W = np.random.default_rng(0).standard_normal((40, 5))
    values = read((W @ W.T).astype(dtype))
    np.testing.assert_allclose(values[:5], np.linalg.svd(W)[1] ** 2, rtol=1e-6)
    assert hd.Eigenvalues(values).rank == 5 / 40


@pytest.mark.parametrize("name", ["a\0b", "\ud800", "", None, 3, "~no such user/s.txt"])
def test_what_cannot_be_a_path_is_refused(name):
    with pytest.raises(hd.InputError, match=r"must be a path|cannot be read"):
        hd.Eigenvalues.from_file(name)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[1.0, 2.0], [0.0, 1.0]]), r"symmetric.*\[0, 1\]"),
        (np.array([[0.0, 1.0], [1.0, 0.0]]), "semidefinite.*-1"),
        (np.array([[1.0, np.nan], [0.0, 1.0]]), r"finite.*\[0, 1\]"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        (np.array([1.0, 1j]), "real"),
        (np.array(["1", "2"]), "numbers"),
        (np.array([1.0, None]), "one array of numbers"),
        (np.array([]), r"shape \(0,\)"),
    ],
)
def test_unusable_arrays_are_refused(read, array, cause):
    with pytest.raises(hd.InputError, match=cause):
        read(array, "spectrum.npy")


@pytest.mark.parametrize("size", [7, 40, -8])
def test_a_cut_npy_file_is_refused(read, size):
    np.save(buffer := io.BytesIO(), VALUES)
    with pytest.raises(hd.InputError, match="saved whole"):
        read(buffer.getvalue()[:size])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_file_is_read_if_it_holds_one_array(tmp_path, save):
    save(path := tmp_path / "x.npz", x=np.ones((4, 2, 3)))
    assert read_array(path).shape == (4, 2, 3)
    save(path, VALUES)
    assert read_eigenvalues(path).tolist() == VALUES
    save(path, x=VALUES, y=VALUES)
    with pytest.raises(hd.InputError, match="one array"):
        read_array(path)
    save(path, np.array([None]))
    with pytest.raises(hd.InputError, match="one array of numbers"):
        read_array(path)


def test_another_kind_of_file_is_refused_as_a_matrix_if_one_was_asked_for(tmp_path):
    scipy.io.savemat(tmp_path / "S.mat", {"S": np.eye(3)})
    np.savetxt(tmp_path / "S.csv", np.eye(3))
    with zipfile.ZipFile(tmp_path / "S.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
    for name in ("S.mat", "S.csv", "S.xlsx"):
        with pytest.raises(hd.InputError, match=r"saved whole with numpy.save$"):
            read_array(tmp_path / name)


def test_from_file_sorts_and_rounds_off(tmp_path):
    (tmp_path / "s.csv").write_text("-1e-17\n1\n2\n")
    assert hd.Eigenvalues.from_file(tmp_path / "s.csv") == hd.Eigenvalues([2, 1, 0])
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(hd.InputError, match="cannot be read"):
            hd.Eigenvalues.from_file(path)


def test_a_negative_value_in_an_array_is_refused_by_its_place(tmp_path):
    np.save(tmp_path / "s.npy", [1.0, -1.0])
    with pytest.raises(hd.InputError, match=r"eigenvalue 2.*negative"):
        hd.Eigenvalues.from_file(tmp_path / "s.npy")


@pytest.mark.parametrize("shape", [(10**7 + 1,), (10_001, 10_001)])
def test_an_array_beyond_the_limits_is_refused(tmp_path, shape):
    np.lib.format.open_memmap(tmp_path / "s.npy", "w+", np.int8, shape)
    with pytest.raises(hd.InputError, match=r"10000000 eigenvalues.*up to 10000,"):
        read_eigenvalues(tmp_path / "s.npy")


def test_text_beyond_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("hdattention.model.files.reading.MAX_TEXT_BYTES", 7)
    assert read("2.5\n1.5").tolist() == [2.5, 1.5]
    with pytest.raises(hd.InputError, match="limited"):
        read("2.5\n1.55")
