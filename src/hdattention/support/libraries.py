"""Where a fingerprint's walk ends: at the libraries known by name, or in doubt."""

import sys
from types import CodeType

from hdattention.support.bytecode import instructions

# Their versions are no part of a hash. This library's own source has a hash of its own.
_PACKAGES = {"hdattention", "numpy", "pandas", "pyarrow", "scipy", "torch"}
# The standard modules whose results follow from their arguments, or are not meant to be repeated.
# The others, such as `os` and `pathlib`, read from the machine.
_FOR_CLASSES = {"abc", "copy", "copyreg", "dataclasses", "enum", "reprlib", "types", "typing"}
_FOR_FUNCTIONS = {"__future__", "builtins", "contextlib", "functools", "itertools", "operator"}
_FOR_DATA = {"array", "bisect", "collections", "heapq", "json", "re", "string", "textwrap"}
_FOR_NUMBERS = {"cmath", "decimal", "fractions", "math", "numbers", "random", "statistics"}
_FOR_LOGS = {"datetime", "logging", "time", "warnings"}
_STANDARD = _FOR_CLASSES | _FOR_FUNCTIONS | _FOR_DATA | _FOR_NUMBERS | _FOR_LOGS

# What the known libraries offer that reads a file, or reaches code and names by a text.
_BLIND_BUILTINS = {"__import__", "eval", "exec", "globals", "input", "open"}
_READERS = {"from_file", "fromfile", "genfromtxt", "load", "loadmat", "loadtxt", "memmap", "read"}


class Doubt(Exception):
    """A result may depend on something that a hash cannot cover."""


def is_known(module: str | None) -> bool:
    """Whether the module of this name is part of a known library, and not the user's.

    Raises:
        Doubt: for a standard module that reads from the machine.
    """
    package = (module or "").partition(".")[0]
    if package in _PACKAGES:
        return True
    if package not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is not None and not file.startswith((sys.base_prefix, sys.base_exec_prefix)):
        return False  # a module of the user's that has the name of a standard one
    if package in _STANDARD or package.removeprefix("_") in _STANDARD:  # as `_operator`, in C
        return True
    raise Doubt


def name_of(thing: object, qualified_name: str) -> str | None:
    """The name by which a known library offers `thing`, or None if none does."""
    # SciPy's special functions do not say where they are from.
    homes = (getattr(thing, "__module__", None), type(thing).__module__, "scipy.special")
    for home in homes:
        if not is_known(home):
            continue
        found: object = sys.modules.get(str(home))
        for name in qualified_name.split("."):
            found = getattr(found, name, None)
        if found is thing:
            if _is_reader(name) or (home == "builtins" and name in _BLIND_BUILTINS):
                raise Doubt
            return f"{home}.{qualified_name}"
    return None


def check_reads(code: CodeType) -> None:
    """Raise `Doubt` if `code` calls a method that reads a file, to judge by its name."""
    for step in instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and _is_reader(step.argval):
            raise Doubt


def _is_reader(name: str) -> bool:
    return name in _READERS or name.startswith("read_")
