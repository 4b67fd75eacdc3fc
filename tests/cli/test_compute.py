import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
import typer

import hdattention as hd
from hdattention.api import curves, runs
from hdattention.cli import build_app, main
from hdattention.cli.values import parse

POINT = "--alpha 0.5 --weight-decay 0.05 --noise 0.5"
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.05, noise=0.5)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_solve_prints_the_solution_and_its_caveats(run):
    code, out, err = run(f"solve {POINT} --gamma 1 --d 30 --modes 0")
    expected = hd.solve(PROBLEM.replace(target=hd.PowerLaw(1, 30)), modes=0)
    assert (code, err) == (0, "")
    assert ["test_error", f"{expected.test_error:.5g}"] in map(str.split, out.splitlines())
    assert f"caveat: {expected.caveats[0]}" in out


@pytest.mark.parametrize(
    ("options", "target"),
    [
        ("--kappa0 0.2", hd.MarchenkoPastur(0.2)),
        ("--gamma 1 --d 30", hd.PowerLaw(1, 30)),
        ("--target-file 's, 1.txt'", hd.Eigenvalues([2, 1, 0.5, 0])),
    ],
)
def test_each_way_to_give_a_target(run, tmp_path, options, target):
    (tmp_path / "s, 1.txt").write_text("2;1;0,5;0")
    row = json.loads(run(f"solve {POINT} {options} --modes 0 --json")[1])
    expected = hd.solve(PROBLEM.replace(target=target), modes=0)
    assert row["test_error"] == pytest.approx(expected.test_error)


def test_solve_and_curve_find_the_same_best_weight_decay(run):
    options = "--alpha 0.5 --noise 0.5 --weight-decay best --json"
    one, (other,) = (json.loads(run(f"{name} {options}")[1]) for name in ("solve", "curve"))
    assert one["weight_decay"] == pytest.approx(other["weight_decay"], rel=0.02)
    assert one["test_error"] < hd.solve(PROBLEM).test_error


@pytest.mark.parametrize("decay", ["0.05", "best"])
def test_the_best_width_is_searched_with_or_without_the_weight_decay(run, monkeypatch, decay):
    def search(problem, weight_decay=None):  # the real one solves hundreds of problems
        found = 0.25 if weight_decay == "best" else problem.weight_decay
        return hd.solve(problem.replace(width=0.5, weight_decay=found))

    monkeypatch.setattr(hd, "best_width", search)
    row = json.loads(run(f"solve --alpha 0.5 --weight-decay {decay} --width best --json")[1])
    assert (row["width"], row["weight_decay"]) == (0.5, 0.25 if decay == "best" else 0.05)


def test_a_curve_is_a_table_of_what_varies_with_numbered_caveats(run):
    code, out, _ = run(f"curve {POINT} --gamma 1,0.6 --d 30 --modes 0")
    setting, table, notes = out.split("\n\n")
    assert code == 0
    assert "alpha 0.5" in setting
    assert [line.split()[0] for line in table.splitlines()] == [
        "target",
        "PowerLaw(1,",
        "PowerLaw(0.6,",
    ]
    assert table.splitlines()[1].endswith("[1]")
    assert notes.startswith("[1] The target has a dominant mode")


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("output", ["", "--json", "--out a.csv"])
@pytest.mark.parametrize("command", ["solve", "curve"])
def test_a_caveat_is_shown_once(run, command, output):
    _, out, err = run(f"{command} {POINT} --gamma 1 --d 30 --modes 0 {output}")
    assert (out.count("has a dominant mode"), err) == (1, "")


def test_a_sweep_written_as_csv_holds_the_runs_of_simulate(run):
    assert run(f"sweep {POINT} --d 8,10 --seeds 2 --store kept --out runs.csv")[0] == 0
    table = pd.read_csv("runs.csv")
    assert (table.d.tolist(), table.seed.tolist()) == ([8, 8, 10, 10], [0, 1, 0, 1])
    single = json.loads(run(f"simulate {POINT} --d 10 --seed 1 --json")[1])
    np.testing.assert_allclose(json.loads(table.eigenvalues[3]), single["eigenvalues"], atol=1e-6)
    assert len(hd.read_store("kept")) == 4


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["0.1, 0.2", "best"], [0.1, 0.2, "best"]),
        (["0.1:0.4:4"], [0.1, 0.2, 0.3, 0.4]),
        (["1e-4:1e-2:3:log,1"], [1e-4, 1e-3, 1e-2, 1]),
        (["2..4,9"], [2, 3, 4, 9]),
    ],
)
def test_lists_and_ranges(texts, values):
    assert parse("alpha", texts) == values


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve --alpha -1 --weight-decay 0.1", "--alpha above -1"),
        ("solve --alpha 1 --weight-decay nan", "--weight-decay finite nan"),
        ("solve --alpha much --weight-decay 0.1", "--alpha number 'much'"),
        ("solve --alpha 1", "--weight-decay"),
        ("solve --alpha 0,5 --weight-decay 0.1", "--alpha one 0, 5"),
        (f"solve {POINT} --tokens 1", "--tokens 2 1"),
        (f"solve {POINT} --target-beta inf", "--target-beta inf"),
        (f"solve {POINT} --model tide", "--model tied 'tide'"),
        (f"solve {POINT} --modes -1", "--modes -1"),
        (f"solve {POINT} --lambda 1", "--lambda"),
        (f"solve {POINT} --kappa0 0", "--kappa0 0"),
        (f"solve {POINT} --gamma 1", "--gamma --d"),
        (f"solve {POINT} --gamma 1 --d 9 --kappa0 1", "--gamma --kappa0"),
        (f"solve {POINT} --d 100", "--d --gamma 100"),
        (f"solve {POINT} --target-file absent.txt", "--target-file absent.txt"),
        (f"solve {POINT} --accuracy 0", "--accuracy 0"),
        (f"curve {POINT} --accuracy fine", "--accuracy 'fine'"),
        (f"curve {POINT} --beta 1:2", "--beta START:STOP:COUNT '1:2'"),
        (f"curve {POINT} --beta 0:2:3:log", "--beta above '0:2:3:log'"),
        (f"curve {POINT} --beta 1:2:1e9", "--beta 100000"),
        (f"curve {POINT} --out absent/x.csv", "--out absent/x.csv folder"),
        (f"curve {POINT} --out .", "--out folder"),
        (f"simulate {POINT}", "--d"),
        (f"simulate {POINT} --d 9 --seed -1", "--seed -1"),
        (f"simulate {POINT} --d 9 --optimizer lion", "--optimizer lbfgs 'lion'"),
        ("simulate --alpha 1 --weight-decay 0 --d 9", "--weight-decay above 0"),
        (f"sweep {POINT} --d 9 --seeds 5..2", "--seeds '5..2'"),
        (f"sweep {POINT} --d 9 --seeds 0", "--seeds count 0"),
        (f"sweep {POINT} --d 9 --workers many", "--workers 'many'"),
        (f"solve {POINT} --loss hinge", "--loss cross_entropy 'hinge'"),
        (f"solve {POINT} --causal --no-causal", "--causal one"),
        (f"solve {POINT} --inputs cube", "--inputs sphere 'cube'"),
        (f"solve {POINT} --product 0", "--product 0"),
        (f"solve {POINT} --product 1", "--model untied"),
        (f"solve {POINT} --product 1 --matrix-file s.npy", "--product --matrix-file one"),
        (f"solve {POINT} --covariance-file absent", "--covariance-file absent"),
        (f"solve {POINT} --tokens-file x.npy --inputs sphere", "--tokens-file --inputs one"),
        (f"solve {POINT} --target-heads 0", "--target-heads 0"),
        (f"curve {POINT} --kappa0 1,2 --name mine", "--name one 2"),
        (f"sweep {POINT} --d 9 --validation 0", "--validation 0"),
        (f"solve {POINT} --rotary 0", "--rotary base 0"),
        (f"solve {POINT} --rotary 10 --rotary-fraction 2", "--rotary fraction 2"),
        (f"solve {POINT} --rotary-fraction 0.5", "--rotary-fraction needs"),
        (f"solve {POINT} --rotary 10 --model direct", "--model rotary"),
        (f"solve {POINT} --positions 0.5 --tokens-file x.npy", "--tokens-file --positions one"),
        (f"solve {POINT} --positions 0.5 --positions-file K.npy", "--positions-file one"),
        (f"solve {POINT} --alpha 1", "--alpha one 0.5, 1"),
        (f"solve {POINT} --store a --store b", "--store one a, b"),
        (f"solve {POINT} --modes some", "--modes 'some'"),
        ("solv", "'solv'"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2_before_any_work(run, monkeypatch, line, words):
    for module, name in ((runs, "train"), (curves, "trace")):
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("work was started"))
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert all(word in err for word in words.split()), err


@pytest.mark.parametrize("command", ["simulate", "sweep"])
def test_a_run_that_did_not_converge_is_shown_and_exits_1(run, command):
    code, out, err = run(f"{command} {POINT} --d 10 --max-steps 1")
    assert code == 1
    assert "max_steps" in out
    assert "did not converge" in err


def test_equations_that_were_not_solved_exit_1(run, monkeypatch):
    monkeypatch.setattr(hd, "solve", raising(hd.ConvergenceError("stalled")))
    assert run(f"solve {POINT}") == (1, "", "error: stalled\n")


def test_a_failed_point_is_null_in_json_and_exits_1(run, monkeypatch):
    monkeypatch.setattr(curves, "trace", raising(MemoryError()))
    code, out, _ = run(f"curve {POINT} --json")
    (row,) = json.loads(out)
    assert (code, row["test_error"], row["error"]) == (1, None, "MemoryError")


def test_ctrl_c_exits_quietly(run, monkeypatch):
    monkeypatch.setattr(runs, "train", raising(KeyboardInterrupt()))
    assert run(f"sweep {POINT} --d 10") == (130, "", "interrupted\n")


@pytest.fixture
def arrays(tmp_path):
    rng = np.random.default_rng(0)
    found = {"S": rng.normal(size=(8, 8)), "x": rng.normal(size=(99, 8)), "C": np.eye(8) + 0.1}
    found["sequences"] = found["x"].reshape(33, 3, 8)
    for name, array in found.items():
        np.save(tmp_path / f"{name}.npy", array)
    (tmp_path / "v.csv").write_text("variance\n" + "0,5;\n2;\n" * 4)
    return found


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ("--loss cross_entropy --causal", lambda: {"loss": "cross_entropy", "causal": True}),
        ("--covariance-file v.csv", lambda: {"inputs": hd.Tokens(covariance=[0.5, 2] * 4)}),
        (
            "--inputs sphere --covariance-file C.npy",
            lambda: {"inputs": hd.Tokens("sphere", np.load("C.npy"))},
        ),
        ("--tokens-file x.npy", lambda: {"inputs": hd.Tokens.from_array(np.load("x.npy"))}),
        ("--rotary 30 --positions 0.4", lambda: {"rotary": 30, "inputs": hd.Tokens(positions=0.4)}),
        (
            "--tokens-file sequences.npy",
            lambda: {"inputs": hd.Tokens.from_array(np.load("sequences.npy")), "tokens": 3},
        ),
        ("--product 0.5 --model untied", lambda: {"target": hd.Product(0.5), "model": "untied"}),
        (
            "--matrix-file S.npy --model untied --name 'a, b'",
            lambda: {"target": hd.Matrix(np.load("S.npy"), name="a, b"), "model": "untied"},
        ),
    ],
)
def test_each_part_can_be_typed(run, arrays, options, changes):
    problem = PROBLEM.replace(**changes())
    expected = problem.columns() | {"test_error": hd.simulate(problem, d=8).test_error}
    one = json.loads(run(f"simulate {POINT} --d 8 {options} --json")[1])
    (other,) = json.loads(run(f"sweep {POINT} --d 8 {options} --json")[1])
    for row in (one, other):
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_positions_can_be_typed_as_one_value_or_as_a_grid(run, arrays):
    def swept(options, column):
        line = f"sweep {POINT} --d 8 --max-steps 1 --workers 1 {options} --json"
        return [row[column] for row in json.loads(run(line)[1])]

    def labels(*laws):
        return [PROBLEM.replace(inputs=law).columns()["inputs"] for law in laws]

    turned = "--rotary none,100 --rotary-fraction 0.5,1"
    assert swept(turned, "rotary")[1:] == [100, 100]
    assert swept(turned, "rotary_fraction")[1:] == [0.5, 1]
    laws = [hd.Tokens("sphere", arrays["C"], positions=rho) for rho in (0.2, 0.6)]
    line = "--inputs sphere --covariance-file C.npy --positions 0.2,0.6"
    assert swept(line, "inputs") == labels(*laws)
    K = [[1, 0.3], [0.3, 1]]
    np.save("K.npy", K)
    assert swept("--positions-file K.npy", "inputs") == labels(hd.Tokens(positions=K))
    np.save("K.npy", np.eye(3))
    assert swept("--positions-file K.npy", "tokens") == [3]


@pytest.mark.parametrize("option", ["--matrix-file", "--positions-file"])
def test_text_in_place_of_a_matrix_is_refused_as_such(run, option):
    np.savetxt("S.csv", np.eye(3))
    code, _, err = run(f"solve {POINT} {option} S.csv")
    assert (code, "with numpy.save" in err, "eigenvalue" in err) == (2, True, False)


def test_the_theory_takes_modes_and_a_store(run):
    expected = hd.solve(PROBLEM.replace(target=hd.PowerLaw(1, 30)), modes=1).test_error
    line = f"{POINT} --gamma 1 --d 30 --json"
    for command in ("solve", "curve"):
        out = run(f"{command} {line} --modes 1 --store kept")[1]
        assert np.ravel(json.loads(out))[0]["test_error"] == pytest.approx(expected)
    assert len(hd.read_store("kept")) == 2


@pytest.mark.parametrize("command", ["solve", "curve"])
def test_auto_is_the_default_of_modes(run, command):
    assert run(f"{command} {POINT} --modes auto") == run(f"{command} {POINT}")


def test_a_grid_takes_both_masks_and_a_validation_set(run):
    table = run(f"sweep {POINT} --d 8 --causal --no-causal --validation 50")[1].split("\n\n")[1]
    lines = [line.split() for line in table.splitlines()]
    assert [line[0] for line in lines] == ["causal", "False", "True"]
    assert "validation_error" in lines[0]


@pytest.mark.parametrize("command", ["simulate", "sweep"])
def test_matrices_over_heads_are_printed_and_exported(run, command):
    line = f"{command} {POINT} --d 8 --heads 2 --target-heads 3"
    assert run(f"{line} --out heads.csv")[0] == 0
    m = json.loads(pd.read_csv("heads.csv").m[0])
    assert np.shape(m) == (2, 3)
    assert f"[[{m[0][0]:.5g}, {m[0][1]:.5g}, " in run(line)[1]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_terminal_without_greek_gets_escapes(run, monkeypatch, encoding):
    def shown(line):
        stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        monkeypatch.setattr("sys.stdout", stream)
        monkeypatch.setattr("sys.stderr", stream)
        main(shlex.split(line))
        return stream.buffer.getvalue().decode(encoding)

    for command in typer.main.get_command(build_app()).commands:
        assert "--help" in shown(f"{command} --help")
    assert "target \\u03bb\\u56fa," in shown(f"solve {POINT} --name λ固")
    assert "d \\u2192 \\u221e" in shown(f"solve {POINT} --d 9")


def test_control_characters_in_a_name_reach_the_file_and_not_the_terminal(run, tmp_path):
    name = "a\x1b[2J\tb.csv"
    assert run(f"solve {POINT} --out '{name}'") == (0, "wrote 1 row(s) to a\\x1b[2J\\tb.csv\n", "")
    assert (tmp_path / name).exists()
    for option in ("--out", "--target-file", "--store"):
        code, _, err = run(f"curve {POINT} {option} 'a\0b'")
        assert (code, err[:-1].isprintable()) == (2, True)
