"""What version 0.1 promised still holds. `interface.json` is this file's `describe`, run on it."""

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
from hdattention.publish.sources import Chapter, chapter_names, contents, root

PINNED = Path(__file__).with_name("interface.json")
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
SEEDED = {
    "plain": ({}, {}),
    "three tokens": ({"tokens": 3, "task": "seq2seq"}, {}),
    "power law": ({"target": hd.PowerLaw(1, 12), "model": "direct"}, {}),
    "untied": ({"model": "untied"}, {}),
    **{law: ({}, {"inputs": law}) for law in ("rademacher", "student", "correlated")},
}
SOLVED = {
    "plain": {},
    "small weight decay": {"alpha": 0.1, "weight_decay": 1e-4},
    "direct": {"model": "direct"},
    "three tokens": {"tokens": 3, "alpha": 0.2},
    "power law": {"target": hd.PowerLaw(1, 1000), "alpha": 0.05, "weight_decay": 0.1},
    "exact fit": {"alpha": 0.1, "weight_decay": 0},
    "zero phase": {"alpha": 0.1, "weight_decay": 1},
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
    if dataclasses.is_dataclass(thing) and thing not in (hd.Problem, hd.PowerLaw):
        fields = [field.name for field in dataclasses.fields(thing)]
        return {"positional": [], "names": [name for name in fields if name[0] != "_"]}
    found = inspect.signature(thing).parameters.values()
    return {
        "positional": [p.name for p in found if p.kind == p.POSITIONAL_OR_KEYWORD],
        "names": [p.name for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)],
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
    }
    found |= {f"columns of {name}": list(table.columns) for name, table in tables.items()}
    pages = [entry["file"] for part in contents()[0]["parts"] for entry in part["chapters"]]
    return found | {"api": list(listed()), "pages": pages}


def seeded(case):
    """Numbers that change if the target, or any training, test or validation sample, does."""
    changes, options = SEEDED[case]
    options = options | {"optimizer": "gd", "max_steps": 1, "record": True}
    with pytest.warns(RuntimeWarning, match="did not converge"):
        run = hd.simulate(PROBLEM.replace(**changes), d=12, seed=3, **options)
    corner = run.target[0, :2].tolist()
    return [*corner, *run.history.train_loss, run.evaluate(np.eye(12)), run.validation_error(50)]


def solved(case):
    solution = hd.solve(PROBLEM.replace(**SOLVED[case]))
    return [getattr(solution, name) for name in ("test_error", "train_loss", "m", "q", "rank")]


def describe():
    return {
        "names": names(),
        "arguments": {name: arguments(find(name)) for name in listed()},
        "seeded": {case: seeded(case) for case in SEEDED},
        "solved": {case: solved(case) for case in SOLVED},
    }


@pytest.fixture(scope="module")
def pinned():
    return json.loads(PINNED.read_bytes())


def test_no_name_is_lost(pinned):
    now = names()
    lost = {kind: set(then) - set(now.get(kind, [])) for kind, then in pinned["names"].items()}
    assert {kind: gone for kind, gone in lost.items() if gone} == {}


def test_every_call_stays_valid(pinned):
    for name, then in pinned["arguments"].items():
        now = arguments(find(name))
        assert now["positional"][: len(then["positional"])] == then["positional"], name
        assert set(then["names"]) <= set(now["names"]), name


@pytest.mark.parametrize("case", SEEDED)
def test_a_seed_stands_for_the_same_data(pinned, case):
    assert seeded(case) == pytest.approx(pinned["seeded"][case], rel=1e-5)


@pytest.mark.parametrize("case", SOLVED)
def test_the_theory_gives_the_same_numbers(pinned, case):
    assert solved(case) == pytest.approx(pinned["solved"][case], rel=1e-5)
