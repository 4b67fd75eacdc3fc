import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hdattention as hd
from hdattention.model.files.reading import read_covariance, read_eigenvalues

VALUES = [3.5, 1.25, 0.05, 0.0]


@pytest.mark.parametrize(
    "text",
    [
        "3.5\n1.25\n0.05\n0\n",
        "3.5,1.25,0.05,0",
        "3.5, 1.25, 0.05, 0\n",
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
        "Значение\n3.5\n1.25\n0.05\n0".encode("cp1251"),
        "固有値\n3.5\n1.25\n0.05\n0".encode("cp932"),
        "3.5\n1.25\n0.05\n0".encode("utf-32"),
        "\u200b3.5\n1.25\n0.05\n0",
        "eigenvalue,share,cumulative\n3.5,.73,.73\n1.25,.26,.99\n0.05,.01,1\n0,0,1",
        "layer;Eigenwert;Fehler\n3;3,5;0,1\n3;1,25;0,1\n3;0,05;0,01\n3;0;0",
        "error value\n0.1 3.5\n0.1 1.25\n0.01 0.05\n0 0",
        "PCA\ncomponent,eigenvalue\nPC1,3.5\nPC2,1.25\nPC3,0.05\nPC4,0",
        ",eigenvalue\nPC1,3.5\nPC2,1.25\nPC3,0.05\nPC4,0",
        "PC1\t3.5\nPC2\t1.25\nPC3\t0.05\nPC4\t0",
        "name;eigenvalue\nfirst;3,5\nnext 2;1,25\n;0,05\nlast;0",
        "  eigenvalue percent\nDim.1 3.5 72.9\nDim.2 1.25 26.0\nDim.3 0.05 1.1\nDim.4 0 0",
        '"eigenvalue" "share"\n"1" 3.5 0.73\n"2" 1.25 0.26\n"3" 0.05 0.01\n"4" 0 0',
        "Eigenvalues\nlayer 3\nhead 7\n3.5\n1.25\n0.05\n0",
        "eigenvalue,note\n3.5,\n1.25,\n0.05,\n0,",
        "note;s\n;3,5\n;1,25\n;0,05\n;0",
        "mode,eigenvalue,note\n1,3.5,\n2,1.25,\n3,0.05,\n4,0,",
        "[3.5; 1.25; 0.05; 0]",
        "tensor([3.5, 1.25, 0.05, 0.], device='cuda:0', grad_fn=<Backward0>)",
        "  3.5 + 0.0000i\n  1.25 - 0.0000i\n  0.05 + 0.0000i\n  0 + 0.0000i",
        " (3.5e+00+0.0e+00j)\n (1.25e+00-1.0e-17j)\n (5.0e-02+1.0e-17j)\n (0.0e+00+0.0e+00j)",
        str(list(np.array(VALUES))),
        str(list(np.array(VALUES, complex))),
        str(np.array(VALUES, complex)),
        str([complex(value) for value in VALUES]),
        pd.Series(VALUES, dtype=complex).to_csv(),
        pd.Series(VALUES, name="weight_eigenvalues").to_csv(),
        "n,eigenvalue of weight matrix\n1,3.5\n2,1.25\n3,0.05\n4,0",
        "mode,eigenvalue,note\n1,3.5,max\n2,1.25,\n3,0.05,\n4,0,min",
        "eigenvalue,note\n3.5,\n1.25,\n0.05,\n0,min",
        "max,second,third,min\n3.5,1.25,0.05,0",
        "note;value\nlarge;3,5\n;1,25\nsmall;0,05\n;0",
        "GPT-2 spectrum (2024-11-05)\nmode s note\n1 3.5 a\n2 1.25 b\n3 0.05 c\n4 0 d",
        "Eigenvalues, layer 3\n,eigenvalue\n0,3.5\n1,1.25\n2,0.05\n3,0",
        "mode;1;2;3;4\nλ;3,5;1,25;0,05;0",
        'note,eigenvalue\n"#1",3.5\n"#2",1.25\n"#3",0.05\n"#4",0',
        "3.500;1.250;0.050;0.000",
        "Layer 3, head 7\n3.5 1.25 0.05 0",
        "Layer 3\nPC1 3.5\nPC2 1.25\nPC3 0.05\nPC4 0",
        "Layer 3\nnote lambda\nlarge 3.5\nlarge 1.25\nsmall 0.05\nsmall 0",
        pd.Series(VALUES, index=["PC1", "PC2", "PC3", "PC4"]).to_csv(),
        "Run 2024 11 05\n3.5 1.25 0.05 0",
        "Run 2024 11 15\n3.5\n1.25\n0.05\n0",
        "eigenvalue,note\n3.5,large; check\n1.25,large\tcheck\n0.05,\n0,",
        'eigenvalue,note\n3.5,"modes 1; 2"\n1.25,\n0.05,\n0,',
        "eigenvalue\tnote\n3.5\tlarge, check\n1.25\t\n0.05\t\n0\t",
    ],
)
def test_text_as_people_save_it_reads_as_the_clean_list(read, text):
    assert read(text).tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no numbers"),
        ("eigenvalue\n", "line 1.*plain number"),
        ("2.5", "2 to .* eigenvalues.*1,"),
        ("2.5\n\nnan\n1", "line 3.*'nan'"),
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
        (",1.5,1.0", "line 1.*empty cell"),
        (",eigenvalue\n0,\n1,\n2,", "line 2.*empty cell"),
        ("a,b,c\n2.5,1.5,", "line 2.*empty cell"),
        ("2.5,,1", "line 1.*empty cell"),
        ("2,5\n1,25", "line 1.*two readings"),
        ("1,234\t2,500", "line 1.*thousands"),
        ("1.234,5;2,5", "line 1.*'1.234,5'"),
        ("1,5;\n2.5;", "line 1.*two readings"),
        ("1 2\n2 5", "line 1.*matrix must be .npy"),
        ("value,count\n1,10\n2,5\n3,1", "line 2.*counts"),
        ("values: 2.5, 1.5,\n1.0, 0.5", "line 1"),
        (pd.Series(VALUES).to_csv(index=False), "line 1.*header"),
        (pd.Series([2.5, None, 1.0]).to_csv(), "line 3.*empty cell"),
        (pd.Series([2.5, None, 1.0], name="s").to_csv(index=False), "line 3.*empty cell"),
        ("s,n\n0.0,70\n1.0,30", "line 2.*counts"),
        ("eigenvalue,count\n0.0,70\n1.0,30", "line 2.*'count'.*counts"),
        ("eigenvalue,n\n2.5,70\n1.5,30", "line 2.*'n'.*counts"),
        ("eigenvalue,multiplicity\n5.5,1\n2.5,2\n1.5,3", "line 2.*counts"),
        ("s,weight\n0,0.7\n1,0.3", "line 2.*counts"),
        ("0\t70\n1\t20\n2\t10", "line 1.*counts"),
        ("0.0 1.0 2.0\n70 20 10", "line 2.*counts"),
        ("value;0;1\ncount;70;30", "line 2.*counts"),
        ("1 200,5", "line 1.*'1 200,5'.*thousands"),
        ("1\xa0200,5\n2\xa0100,25\n3\xa0000,5".encode("cp1252"), "line 1.*thousands"),
        ("30.5\n1 200.5\n7", "line 2.*thousands"),
        ("2 400.5 1 200.5 30", "line 1.*thousands"),
        ("1 200,5;3,5", "line 1.*thousands"),
        ("1,200.5\n2,100.25\n3,000.5", "line 1.*thousands"),
        ("1,200.5, 30.5", "line 1.*two readings"),
        ("2,5, 1,25, 0,5", "line 1.*two readings"),
        ("[2,5, 1,25]", "line 1.*two readings"),
        ("3,5,1,25,0,05", "line 1.*'05'"),
        ("[2.5,,1]", "line 1.*empty cell"),
        ("eigenvalue,note\n2.5,\n1.5,\n4.0,total", "line 4.*'total'"),
        ("pc,eigenvalue\nPC1,2.5\nPC2,1.5\nSum,4.0", "line 4.*'Sum'"),
        ("eigenvalue,note\n2.5,\n1.5,\n2.0,mean\n2.5,max", "line 4.*'mean'"),
        ("mode,eigenvalue\n1,2.5\n2,1.5\nmax,2.5", "line 4.*'max'"),
        ("mode,eigenvalue,note\n1,2.5,\n2,1.5,\n3,4.0,Total:", "line 4.*'Total:'"),
        ("s1,s2,total\n2.5,1.5,4.0", "line 1.*'total'"),
        (",eigenvalue_count\n0,70\n1,30", "line 2.*counts"),
        ("mode\n1\n2\n3", "line 2.*index"),
        ("eigenvalue,model\n2.5,a\n1.5,a\n2.2,b\n1.1,b", "several spectra"),
        ("values: 5 4 3\n2 1", "line 1"),
        ("mode,eigenvalue\n1,2.5\n2,1.5\n,4.0", "line 4.*total"),
        ("pc,eigenvalue\nPC1,\nPC2,1.5\nPC3,1.0", "line 2.*empty cell"),
        ("layer,eigenvalue\n0,2.5\n0,1.5\n1,2.2\n1,1.1", "several spectra"),
        ("layer,head,s1,s2\n3,7,2.5,1.5", "line 1.*'layer'"),
        ("Eigenvalue table\n1 2.5\n2 1.5\n3 0.5", "line 2.*header"),
        ("eigenvalue,lambda\n2.5,0.1\n1.5,0.1", "line 2.*second column"),
        ("My data\n100 eigenvalues\n2.5\n1.5", "line 2.*'eigenvalues'"),
        ("first: 3, 2, 1\nsecond: 5, 4, 3", "line 1"),
        ("4\n3.5\n1.25\n0.05\n0", "line 1.*header"),
        ("2.5+0j\n1.5+0.1j", "line 2.*imaginary"),
        ("2.5\n1.0e+03 *\n1.5", r"line 2.*'\*'"),
        ("mode;eigenvalue\n1;4.000\n2;1.200\n3;30", "line 2.*'4.000'.*thousands"),
        ("4.000\n1.200\n30", "line 1.*'4.000'.*thousands"),
        ("mode,eigenvalue\n1,3,5\n2,1,25\n3,0,5", "line 2.*second column"),
        ("note;s\nlarge;400\n;200\n;30", "line 2.*title or a damaged row"),
        ("note,eigenvalue\nlarge,n/a\n,1.5\n,1", "line 2.*'n/a'"),
        ("mode,eigenvalue,note\n1\t\n2,\n3,", "line 2.*no values"),
        ("mode,1,2,3\ncount,70,20,10", "line 2.*counts"),
        ('eigenvalue,note\n2.5,"large\n1.5,"small\n1,', "line 2.*quote"),
        ('2.5,a\n1.5","b', "line 2.*quote"),
        ("“3.5”\n“1.25”\n“0.05”\n“0”".encode("cp1252"), "line 3.*damaged"),
        ("mode,weight\n1,3.5\n2,1.25\n3,0.05\n4,0", "line 2.*counts"),
        ("weight spectrum: 3.5, 1.25, 0.05, 0", "line 1.*plain number"),
        ("Layer 3\nweights: 3.5, 1.25, 0.05, 0", "line 2.*plain number"),
        ("eigenvalue,note\n3.5,max\n1.25,median\n0.05,bulk\n0,min", "line 3.*'median'"),
        (
            "eigenvalue,group\n3.5,outlier\n1.25,outlier\n0.05,bulk\n0,bulk",
            "line 2.*several spectra",
        ),
        ("3.5, 1.25, 0.05,\n", "line 1.*empty cell"),
        ("s\nabout 400\n200\n30", "line 2.*'about 400'"),
        ("mode,1,2,3\ns,2.5,1.5", "line 2.*one number for each name"),
        ("[2.5,\n 1.5,\n x]", "line 3.*'x'"),
        ("eigenvalue,note\nabout 400,large\n200,\n30,", "line 2.*'about 400'"),
        ("s\tnote\n1 234,5\tlarge\n12,5\t\n3,5\t", "line 2.*damaged"),
        ("note,s\nlarge,400x\nsmall,200\nsmall,30", "line 3.*damaged"),
        ("note mode s\nlarge 1 2.5\nsmall 2 about 1.5\nsmall 3 0.5", "line 4.*plain number"),
        ("eigenvalue,note\n2.5,\n1.5,\n2.5,max", "line 4.*'max'"),
        ("mode,eigenvalue\n1,3.5", "line 1.*only one row"),
        ("1," * 1001 + "1\n" + "2," * 1001 + "2", "line 1.*matrix must be .npy"),
        (pickle.dumps(VALUES), "pickle"),
        (b"PK\x03\x04", "numpy.save"),
        (b"\x01\x00\xff\x00", "not text"),
    ],
)
def test_doubtful_text_is_refused_with_its_line_and_cause(read, text, cause):
    with pytest.raises(hd.InputError, match=f"spectrum.txt.*{cause}"):
        read(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("ans =\n\n   1.0e+03 *\n\n    1.2500\n    0.5000\n         0\n", [1250, 500, 0]),
        ("   1.0e+03 *\n    1.2500    0.5000    0.0000", [1250, 500, 0]),
        ("400 200 100.5 3", [400, 200, 100.5, 3]),
        ("Layer 3\n400\n200", [400, 200]),
        ("0 5 30 200", [0, 5, 30, 200]),
        ("1 400.5\n2 200.5\n3 10.5", [400.5, 200.5, 10.5]),
        ("mode eigenvalue\n1 400.5\n2 200.5", [400.5, 200.5]),
        ("mode,s\n1,400\n2,200", [400, 200]),
        (pd.Series([4, 2, 1]).to_csv(), [4, 2, 1]),
        (str(pd.DataFrame({"s": [400, 200]})), [400, 200]),
    ],
)
def test_large_and_whole_numbers(read, text, values):
    assert read(text).tolist() == values


def test_whole_numbers_beside_the_eigenvalues_are_not_dropped_in_silence(read):
    with pytest.warns(RuntimeWarning, match="'size' is left out"):
        assert read("eigenvalue,size\n2.5,70\n1.5,30").tolist() == [2.5, 1.5]


@given(
    st.lists(st.floats(0, 1e30), min_size=2, max_size=9),
    st.sampled_from(["\n", "\r\n", ",", ", ", " ", "\t", ";"]),
)
def test_printed_floats_are_read_back_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.getbasetemp() / "printed.txt"
    path.write_text(separator.join(map(repr, values)), newline="")
    assert read_eigenvalues(path).tolist() == values


@pytest.mark.parametrize("shape", [(1, 20_000), (20_000, 1)])
def test_a_long_row_or_column_is_read(read, shape):
    values = np.random.default_rng(0).random(shape)
    text = pd.DataFrame(values).to_csv()
    assert read(text).tolist() == values.ravel().tolist()


PIECES = [*"01,;\t \n\n\"'[]#=a-\x0c", "2.5", "PC1", "PC2", "eigenvalue", "total", "1.0e+03 *"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_is_read_or_refused_in_one_line(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("".join(pieces))
    try:
        assert np.isfinite(read_eigenvalues(path)).all()
    except hd.InputError as refusal:
        assert str(refusal).isprintable()


def test_variances_are_read_and_refused_under_their_own_name(tmp_path):
    path = tmp_path / "v.csv"
    path.write_text("mean,variance\n0.1,2.5\n0.3,1.5")
    assert read_covariance(path).tolist() == [2.5, 1.5]
    for text in ("1.0,0.5\n0.5,1.0", "2.5\n-1.5", "s,count\n2.5,7\n1.5,3"):
        path.write_text(text)
        with pytest.raises(hd.InputError, match=r"line \d") as refusal:
            read_covariance(path)
        assert "eigenvalue" not in str(refusal.value)


def test_the_targets_do_not_load_the_reader():
    program = "import sys, hdattention.model.targets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pandas", "charset_normalizer", "hdattention.model.files.reading"} & set(loaded)
