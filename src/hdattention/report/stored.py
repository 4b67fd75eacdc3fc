"""A chapter's own slow measurements as records of the store."""

import dis
import hashlib
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from hdattention.experiments.code import code_hash
from hdattention.experiments.running.store import Store
from hdattention.experiments.running.task import Outcome, Task
from hdattention.support.errors import InputError
from hdattention.support.notices import warn

KIND = "tables"


def call(function: Callable[..., Any], args: tuple[Any, ...], store: str | Path | None) -> Any:
    """`function(*args)` as a table, from the store if the same call is there."""
    if store is None:
        return pd.DataFrame(_records(function(*args)))
    import joblib

    described = _describe([function, *args], function.__module__, set())
    request = {"function": function.__name__, "call": joblib.hash(described, "sha1")}
    task, records = Task(KIND, {"points": [request]}, list, _library), Store(store)
    if (outcome := records.load(task)) is None:
        records.report_damage("will be computed again")
        records.prepare()
        with warnings.catch_warnings(record=True) as caught:
            table = _records(function(*args))
        outcome = Outcome([{"table": table}], [str(found.message) for found in caught])
        if not caught:  # a run that failed is to be tried again
            records.keep(task, outcome)
    for message in outcome.warnings:
        warn(message)
    return pd.DataFrame(outcome.rows[0]["table"])


def _records(rows: Any) -> np.ndarray:
    columns = {name: np.array(column.tolist()) for name, column in pd.DataFrame(rows).items()}
    for name, values in columns.items():
        if not isinstance(name, str) or values.dtype == object or values.ndim != 1:
            raise InputError(f"a stored table needs named columns of numbers or text: see {name}")
    if not columns:
        raise InputError("a stored table needs at least one column")
    kinds = [(name, values.dtype) for name, values in columns.items()]
    return np.asarray(np.rec.fromarrays(list(columns.values()), dtype=kinds))


def _describe(thing: Any, home: str, seen: set[Any]) -> Any:
    """`thing` as plain values. A function of the module `home` is its code and all that it uses."""
    if isinstance(thing, list | tuple):
        return [_describe(item, home, seen) for item in thing]
    if isinstance(thing, dict):
        return _describe(list(thing.items()), home, seen)
    if isinstance(thing, ModuleType):
        return thing.__name__
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, _describe(thing.co_consts, home, seen)]
    if isinstance(thing, FunctionType) and thing.__module__ == home:
        function = getattr(thing, "__wrapped__", thing)
        if function in seen:
            return function.__name__
        seen.add(function)
        names = sorted(set(_names(function.__code__)) & set(function.__globals__) - {"store"})
        used = {name: function.__globals__[name] for name in names}
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return _describe([function.__code__, used, enclosed, defaults], home, seen)
    if not isinstance(thing, type) and callable(getattr(thing, "columns", None)):
        return thing.columns()  # a problem or a target, without what it has cached
    return thing


def _names(code: CodeType) -> Iterator[str]:
    """The global names that `code` reads, in its comprehensions and inner functions too."""
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _library() -> str:
    """A hash of the code that such a function can call, and of the Python that runs it."""
    scaling = sorted((Path(__file__).parents[1] / "scaling").glob("*.py"))
    sources = [path.read_bytes() for path in (*scaling, Path(__file__).with_name("statistics.py"))]
    parts = [sys.version.encode(), code_hash("amp").encode(), *sources]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
