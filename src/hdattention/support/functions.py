"""A user's function as plain values, which are the same in every process."""

import dis
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hdattention.support.arrays import digest, real_array


def described(thing: Any, home: str | None = None, within: tuple[Any, ...] = ()) -> Any:
    """`thing` as plain values. A function of the module `home` is its code and all that it uses."""
    if isinstance(thing, list | tuple):
        return [described(item, home, within) for item in thing]
    if isinstance(thing, set | frozenset):  # whose order changes with Python's hash seed
        return sorted(described([*thing], home, within), key=repr)
    if isinstance(thing, dict):
        return described([*thing.items()], home, within)
    if isinstance(thing, ModuleType) or any(thing is outer for outer in within):
        return thing.__name__
    if isinstance(thing, CodeType):
        return described([thing.co_code, thing.co_names, thing.co_consts])
    if isinstance(thing, FunctionType) and thing.__module__ == home:
        function = getattr(thing, "__wrapped__", thing)
        names = sorted(set(_names(function.__code__)) & set(function.__globals__) - {"store"})
        used = {name: function.__globals__[name] for name in names}
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = [function.__code__, used, enclosed, function.__defaults__, function.__kwdefaults__]
        return described(parts, home, (*within, thing))
    if isinstance(thing, type):
        return thing
    if hasattr(thing, "requires_grad"):  # a tensor, whose own text leaves out entries and digits
        values = real_array(thing)
        return thing.tolist() if values is None else [values.shape, digest(values)]
    if callable(getattr(thing, "columns", None)):
        return thing.columns()  # a problem or a target, without what it has cached
    return thing


def _names(code: CodeType) -> Iterator[str]:
    """The global names that `code` reads, in its comprehensions and inner functions too."""
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
