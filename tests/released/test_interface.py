"""What the releases promised still holds.

Each JSON file is named after a released commit, and holds this file's `describe`, run on it.
"""

import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
import typer

import hdattention as hd
from hdattention.cli import build_app
from hdattention_book.sources import Chapter, chapter_names, contents, root

RELEASES = [json.loads(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.json"))]
RAMP = np.arange(4, 16) / 8
ROWS = np.random.default_rng(0).standard_normal((50, 12))
PLAIN = str | int | float | tuple
BUILT_BY_USERS = (hd.Problem, hd.PowerLaw, hd.MarchenkoPastur, hd.Product, hd.Loss)
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
SEEDED = {
    "plain": ({}, {}),
    "three tokens": ({"tokens": 3, "task": "seq2seq"}, {}),
    "power law": ({"target": hd.PowerLaw(1, 12), "model": "direct"}, {}),
    "untied": ({"model": "untied"}, {}),
    **{law: ({}, {"inputs": law}) for law in ("rademacher", "student", "correlated")},
    "sphere with a covariance": ({"inputs": hd.Tokens("sphere", RAMP)}, {}),
    "rows": ({"inputs": hd.Tokens.from_array(ROWS)}, {}),
    "product": ({"target": hd.Product(0.5), "model": "untied"}, {}),
    "eigenvalues": ({"target": hd.Eigenvalues(RAMP, name="ramp")}, {}),
    "matrix": ({"target": hd.Matrix(np.diag(RAMP))}, {}),
    "two heads": ({"heads": 2, "target_heads": 2}, {}),
    "causal": ({"loss": "cross_entropy", "causal": True, "tokens": 3}, {}),
    "own loss": ({"loss": hd.Loss(lambda a, b: (a - b).square().sum((-2, -1)))}, {}),
}
SOLVED = {
    "plain": {},
    "small weight decay": {"alpha": 0.1, "weight_decay": 1e-4},
    "direct": {"model": "direct"},
    "three tokens": {"tokens": 3, "alpha": 0.2},
    "power law": {"target": hd.PowerLaw(1, 1000), "alpha": 0.05, "weight_decay": 0.1},
    "exact fit": {"alpha": 0.1, "weight_decay": 0},
    "zero phase": {"alpha": 0.1, "weight_decay": 1},
    "cross-entropy": {"loss": "cross_entropy", "causal": True},
    "linear": {"loss": "linear", "tokens": 1, "weight_decay": 0.3},
    "narrow": {"width": 0.25},
    "sphere": {"inputs": "sphere"},
}


def listed():
    """The dotted name of everything on the API page, members included."""
    page = (root() / "book" / "api.md").read_text(encoding="utf-8")
    for name, members in re.findall(r"auto\w+:: ([\w.]+).*(?:\n +:members: (.*))?", page):
        yield name
        yield from (f"{name}.{member}" for member in re.findall(r"\w+", members))


def find(name):
    found = hd
    for part in name.split(".")[1:]:
        if not hasattr(found, part) and inspect.ismodule(found):
            importlib.import_module(f"{found.__name__}.{part}")
        found = getattr(found, part, None) or found.__dataclass_fields__[part]
    return found


def arguments(thing):
    """Positional arguments in order, and the set of keywords. Results promise only their fields."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return {"positional": [], "names": []}
    if dataclasses.is_dataclass(thing) and thing not in BUILT_BY_USERS:
        fields = [field.name for field in dataclasses.fields(thing)]
        return {"positional": [], "names": [name for name in fields if name[0] != "_"]}
    found = inspect.signature(thing).parameters.values()
    return {
        "positional": [p.name for p in found if p.kind == p.POSITIONAL_OR_KEYWORD],
        "names": [p.name for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)],
        "defaults": [f"{p.name}={p.default!r}" for p in found if isinstance(p.default, PLAIN)],
    }


def names():
    commands = typer.main.get_command(build_app()).commands
    found = {
        f"command {name}": [flag for option in command.params for flag in option.opts]
        for name, command in commands.items()
    }
    for chapter in map(Chapter, chapter_names()):
        found[f"parameters of {chapter.name}"] = list(chapter.defaults)
        found[f"figures of {chapter.name}"] = list(chapter.figures)
    keep = ("query_key", "target", "factors")
    tables = {
        "sweep": hd.sweep(PROBLEM, d=8, record=50, keep=keep),
        "learning_curve": hd.learning_curve(PROBLEM),
        "state_evolution": hd.state_evolution(PROBLEM, 1),
        "gradient_flow": hd.gradient_flow(PROBLEM, [0, 0.1], d=8),
        "sweep of heads": hd.sweep(PROBLEM, d=8, heads=2, target_heads=2, record=50, validation=9),
        "statistics": find("hd.pretrained.from_arrays")(ROWS, ROWS).statistics(),
    }
    layer = hd.layer(PROBLEM.replace(model="untied"), 8)
    found["layer"] = [*vars(type(layer)), *dict(layer.named_parameters())]
    found["layer"] = [name for name in found["layer"] if name[0] != "_"]
    found |= {f"columns of {name}": list(table.columns) for name, table in tables.items()}
    pages = [entry["file"] for part in contents()[0]["parts"] for entry in part["chapters"]]
    return found | {"api": list(listed()), "pages": pages}


def seeded(case):
    """Numbers that change if the target, or any training, test or validation sample, does."""
    changes, options = SEEDED[case]
    options = options | {"optimizer": "gd", "max_steps": 1, "record": True}
    with pytest.warns(RuntimeWarning, match="did not converge"):
        run = hd.simulate(PROBLEM.replace(**changes), d=12, seed=3, **options)
    corner = run.target.ravel()[:2].tolist()
    return [*corner, *run.history.train_loss, run.evaluate(np.eye(12)), run.validation_error(50)]


def labels(case):
    """What tables say of a problem. The hash of a function depends on the version of Python."""
    columns = PROBLEM.replace(**SEEDED[case][0]).columns()
    return {name: value for name, value in columns.items() if name != "loss_id"}


def solved(case):
    solution = hd.solve(PROBLEM.replace(**SOLVED[case]))
    return [getattr(solution, name) for name in ("test_error", "train_loss", "m", "q", "rank")]


def describe():
    return {
        "names": names(),
        "arguments": {name: arguments(find(name)) for name in listed()},
        "seeded": {case: seeded(case) for case in SEEDED},
        "labels": {case: labels(case) for case in SEEDED},
        "solved": {case: solved(case) for case in SOLVED},
    }


def pinned(kind, case):
    found = [release[kind][case] for release in RELEASES if case in release.get(kind, {})]
    assert found
    return found


def test_no_name_is_lost():
    now = names()
    for release in RELEASES:
        lost = {kind: set(then) - set(now.get(kind, [])) for kind, then in release["names"].items()}
        assert {kind: gone for kind, gone in lost.items() if gone} == {}


def test_every_call_stays_valid():
    for name, then in (entry for release in RELEASES for entry in release["arguments"].items()):
        now = arguments(thing := find(name))
        assert now["positional"][: len(then["positional"])] == then["positional"], name
        assert set(then["names"]) <= {*now["names"], *dir(thing)}, name
        assert set(then.get("defaults", [])) <= set(now.get("defaults", [])), name


@pytest.mark.parametrize("case", SEEDED)
def test_a_seed_stands_for_the_same_data_under_the_same_labels(case):
    now = seeded(case)
    for then in pinned("seeded", case):
        assert now == pytest.approx(then, rel=1e-5)
    assert [labels(case)] == pinned("labels", case)


@pytest.mark.parametrize("case", SOLVED)
def test_the_theory_gives_the_same_numbers(case):
    now = solved(case)
    for then in pinned("solved", case):
        assert now == pytest.approx(then, rel=1e-5)
