"""What a Python function does, and what it reads from outside itself, as its bytecode says."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

_READS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
_READS_ENCLOSED = ("LOAD_DEREF", "LOAD_CLASSDEREF")
_READS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


def behaviour(code: CodeType) -> tuple[object, ...]:
    """All of `code` that decides what it does. Its file and its lines are left out."""
    arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    return code.co_code, code.co_exceptiontable, code.co_consts, arguments, names


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of `code`, and then those of its comprehensions, inner functions and classes."""
    for instruction in dis.get_instructions(code):
        if instruction.opname != "EXTENDED_ARG":  # only the high bits of the next one's argument
            yield instruction
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def references(function: FunctionType) -> dict[str, object]:
    """The globals and enclosed variables that `function` reads, by name.

    Of a module it gives only what is read, as "module.name", unless the module itself is used.
    """
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            enclosed[name] = cell.cell_contents
    # `super()` reads a cell without any instruction for it.
    found = {name: value for name, value in enclosed.items() if not isinstance(value, ModuleType)}
    steps = list(instructions(function.__code__))
    for position, step in enumerate(steps):
        if step.opname in _READS_GLOBAL and step.argval in function.__globals__:
            value = function.__globals__[step.argval]
        elif step.opname in _READS_ENCLOSED and step.argval in enclosed:
            value = enclosed[step.argval]
        else:
            continue
        name, value = _through_modules(step.argval, value, steps[position + 1 :])
        found[name] = value
    return found


def _through_modules(name: str, value: object, after: list[dis.Instruction]) -> tuple[str, object]:
    """Follow `a.b.c` from `value`, which is `a`, for as long as it leads through modules."""
    for step in after:
        is_attribute = step.opname in _READS_ATTRIBUTE
        if not (is_attribute and isinstance(value, ModuleType) and hasattr(value, step.argval)):
            break
        name, value = f"{name}.{step.argval}", getattr(value, step.argval)
    return name, value
