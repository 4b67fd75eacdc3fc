import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.model.reader.files import read_eigenvalues

VALUES = [3.5, 1.25, 0.05, 0.0]


@pytest.fixture
def read(tmp_path):
    def read(content, name="spectrum.txt"):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            with path.open("wb") as file:
                np.save(file, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_eigenvalues(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "3.5\n1.25\n0.05\n0\n",
        "3.5,1.25,0.05,0",
        "3.5, 1.25, 0.05, 0,\n",
        "  3.5   1.25 .05 0",
        "3.5\t1.25\t0.05\t0",
        "\ufeffeigenvalue\r\n3.5\r\n1.25\r\n\r\n0.05\r\n0\r\n\r\n",
        "3.5\r1.25\r0.05\r0",
        "Layer 3, head 7\n\neigenvalue\n3.5\n1.25\n0.05\n0",
        "# 4 values\n3.5  # the largest\n% MATLAB\n1.25\n// C\n0.05\n0",
        "3,5;1,25;0,05;0",
        "sep=;\nNr;Eigenwert\n1;3,5\n2;1,25\n;\n3;0,05\n4;0",
        "3,5\n1,25\n0,05\n0",
        "3,5 1,25 0,05 0",
        '"3,5"\n"1,25"\n"0,05"\n"0"',
        '"","x"\n"1",3.5\n"2",1.25\n"3",0.05\n"4",0',
        '"x"\n"1" 3.5\n"2" 1.25\n"3" 0.05\n"4" 0',
        "1.0e+00 3.5\n2.0e+00 1.25\n3.0e+00 0.05\n4.0e+00 0",
        "eigenvalue,remark\n3.5,outlier\n1.25,\n0.05,bulk\n0,bulk",
        'Title\n""\ngamma = 1.5\n3.5\n1.25\n0.05\n0',
        "```\n3.5\n1.25\n0.05\n0\n```",
        "0,3.5\n1,1.25\n2,0.05\n3,0",
        ",,\n,3.5,\n,1.25,\n,0.05,\n,0,",
        "3.5D+00\n+1.25E0\n5e-2\n−0.0",
        "[3.5, 1.25, 0.05, 0]",
        "s = array([3.5 , 1.25,\n   0.05, 0.  ], dtype=float32)",
        "eigenvalues,3.5,1.25,0.05,0",
        "λ\n3.5\n1.25\n0.05\n0".encode("utf-16"),
        "Größe\n3.5\n1.25\n0.05\n0".encode("cp1252"),
        pd.Series(VALUES).to_csv(),
        pd.Series(VALUES).to_csv(sep=";", decimal=","),
        pd.Series(VALUES).to_csv(sep="\t", decimal=","),
        pd.Series(VALUES, index=[7, 2, 0, 1], name="s").to_csv(),
        pd.DataFrame({"mode": [1, 2, 3, 4], "eigenvalue": VALUES}).to_csv(),
        pd.DataFrame([VALUES]).to_csv(),
        pd.DataFrame([VALUES]).to_csv(index=False),
        pd.DataFrame([VALUES], columns=list("abcd")).to_csv(),
    ],
)
def test_text_as_people_save_it_reads_as_the_clean_list(read, text):
    assert read(text).tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no numbers"),
        ("eigenvalue\n", "line 1.*not a row of numbers"),
        ("2.5", "2 to .* eigenvalues, not 1"),
        ("2.5\n\nnan\n1", "line 3.*finite"),
        ("2.5\n1e999\n1", "line 2.*finite"),
        ("2.5\n−0.5\n1", "line 2.*negative"),
        ("2.5\n1.x\n1", "line 2.*'1.x'"),
        ("2.x5\n1.5\n1", "line 1.*'2.x5'"),
        ("N/A\n1.5\n1", "line 1.*'N/A'"),
        ("2.5\n#DIV/0!\n1", "line 2.*#DIV/0!"),
        ("2.5\n1\ntotal 3.5", "line 3.*total"),
        ("[2.5, 1.5, ..., 0.1]", r"line 1.*'\.\.\.'"),
        ("eigenvalue\nabout 3.5\n1.5\n1", "line 2.*about"),
        ("n/a,1.5,1.0", "line 1.*n/a"),
        (",1.5,1.0", "line 1.*missing"),
        (",eigenvalue\n0,\n1,\n2,", "line 2.*missing"),
        ("a,b,c\n2.5,1.5,", "line 2.*missing"),
        ("2.5,,1", "line 1.*missing"),
        ("2,5\n1,25", "line 1.*decimal comma"),
        ("1,234\t2,500", "line 1.*thousands"),
        ("1.234,5;2,5", "line 1.*'1.234,5'"),
        ("1,5;\n2.5;", "line 1.*one decimal mark"),
        ("1 2\n2 5", "line 1.*matrix must be .npy"),
        ("value,count\n1,10\n2,5\n3,1", "line 2.*keep one row"),
        ("values: 2.5, 1.5,\n1.0, 0.5", "line 1"),
        (pd.Series(VALUES).to_csv(index=False), "line 1.*pandas"),
        (pd.Series([2.5, None, 1.0]).to_csv(), "line 3.*missing"),
        (pd.Series([2.5, None, 1.0], name="s").to_csv(index=False), "line 3.*missing"),
        (pickle.dumps(VALUES), "pickle"),
        (b"PK\x03\x04", "archive"),
        (b"\x01\x00\xff\x00", "neither"),
    ],
)
def test_doubtful_text_is_refused_with_its_line_and_cause(read, text, cause):
    with pytest.raises(hd.InputError, match=f"spectrum.txt.*{cause}"):
        read(text)


@given(
    st.lists(st.floats(0, 1e30), min_size=2, max_size=9),
    st.sampled_from(["\n", "\r\n", ",", ", ", " ", "\t", ";"]),
)
def test_printed_floats_are_read_back_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.getbasetemp() / "printed.txt"
    path.write_text(separator.join(map(repr, values)), newline="")
    assert read_eigenvalues(path).tolist() == values


@pytest.mark.parametrize("shape", [(4,), (1, 4), (4, 1)])
def test_npy_lists_are_known_by_content_whatever_their_name(read, shape):
    assert read(np.reshape(VALUES, shape)).tolist() == VALUES


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_gives_its_eigenvalues_and_keeps_its_rank(read, dtype):
    W = np.random.default_rng(0).standard_normal((40, 5))
    values = read((W @ W.T).astype(dtype))
    np.testing.assert_allclose(values[:5], np.linalg.svd(W)[1] ** 2, rtol=1e-6)
    assert hd.Eigenvalues(values).rank == 5 / 40


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[1.0, 2.0], [0.0, 1.0]]), r"symmetric.*\[0, 1\]"),
        (np.array([[0.0, 1.0], [1.0, 0.0]]), "semidefinite.*-1"),
        (np.array([[1.0, np.nan], [0.0, 1.0]]), r"\[0, 1\].*finite"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        (np.array([1.0, -1.0]), "index 1.*negative"),
        (np.array([1.0, 1j]), "real"),
        (np.array(["1", "2"]), "numbers"),
        (np.array([1.0, None]), "pickle"),
        (np.array([]), "not 0"),
    ],
)
def test_unusable_arrays_are_refused(read, array, cause):
    with pytest.raises(hd.InputError, match=cause):
        read(array, "spectrum.npy")


@pytest.mark.parametrize("size", [7, 40, -8])
def test_a_cut_npy_file_is_refused(read, size):
    np.save(buffer := io.BytesIO(), VALUES)
    with pytest.raises(hd.InputError, match="cut short"):
        read(buffer.getvalue()[:size])


def test_from_file_sorts_and_rounds_off(tmp_path):
    (tmp_path / "s.csv").write_text("-1e-17\n1\n2\n")
    assert hd.Eigenvalues.from_file(tmp_path / "s.csv") == hd.Eigenvalues([2, 1, 0])
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(hd.InputError, match="cannot be read"):
            hd.Eigenvalues.from_file(path)
