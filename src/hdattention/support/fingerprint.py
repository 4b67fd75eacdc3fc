"""A hash of a user's function and of all that it refers to, the same in every process.

Nothing is called, so no rounding enters it. A function is its bytecode, its defaults, and the
globals and enclosed variables that it reads. A class is its bases and its members, and any other
object its class and its state. The walk ends at the known libraries, whose parts count by name.
Where it meets something that it cannot see into, there is no hash.
"""

import builtins
import copyreg
import hashlib
import sys
from collections.abc import Iterable, Iterator
from enum import Enum, EnumType
from functools import cached_property
from pathlib import PurePath
from types import (
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from hdattention.support import libraries
from hdattention.support.bytecode import behaviour, instructions, references
from hdattention.support.libraries import Doubt

# A walk beyond this many objects has strayed into some large program, and would take seconds.
_MOST_OBJECTS = 100_000
_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C
_PICKLE_PROTOCOL = 4  # the last whose descriptions hold no buffers

# What Python, pickle and torch write into a class. It says nothing that the rest of the class does
# not, and some of it differs in a copy that was sent to a worker.
_BOOKKEEPING = {
    "__abstractmethods__",
    "__annotations__",
    "__annotate_func__",
    "__annotations_cache__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__orig_bases__",
    "__parameters__",
    "__slotnames__",
    "__slots__",
    "__static_attributes__",
    "__weakref__",
    "_abc_impl",
    "_backward_cls",
}


def fingerprint(thing: object, folder: str | PurePath | None = None) -> str | None:
    """Sixteen hex digits that change with anything that `thing` refers to. None when in doubt.

    A path that names `folder` counts the same wherever that is: it is for the place of a store.
    """
    try:
        return _Walk(folder).digest(thing).hex()[:16]
    except Exception:  # a `Doubt`, or an object that refuses to describe itself
        return None


class _Walk:
    """Hashes an object from its parts' hashes, so equal values hash alike, shared or not."""

    def __init__(self, folder: str | PurePath | None) -> None:
        self._folder = None if folder is None else str(folder)
        self._depths: dict[int, int] = {}  # of the objects that lead to this one, by their ids
        self._circles = 0
        self._objects = 0
        self._known: dict[int, tuple[object, bytes]] = {}  # the object keeps its id from reuse

    def digest(self, thing: object) -> bytes:
        if isinstance(thing, str | PurePath) and str(thing) == self._folder:
            return _sha256(b"the folder")
        if type(thing) is bytes:
            return _sha256(b"bytes", thing)
        if type(thing) in _PLAIN:
            return _sha256(ascii(thing).encode())
        if id(thing) in self._known:
            return self._known[id(thing)][1]
        if id(thing) in self._depths:
            self._circles += 1
            return _sha256(b"%d steps back" % (len(self._depths) - self._depths[id(thing)]))
        return self._from_parts(thing)

    def _from_parts(self, thing: object) -> bytes:
        self._objects += 1
        if self._objects > _MOST_OBJECTS:
            raise Doubt
        circles_before = self._circles
        self._depths[id(thing)] = len(self._depths)
        digests = [self.digest(part) for part in _parts(thing)]
        del self._depths[id(thing)]
        if isinstance(thing, set | frozenset):  # whose order changes with Python's hash seed
            digests.sort()
        digest = _sha256(b"parts", *digests)
        if self._circles == circles_before:  # or else it depends on the way that led here
            self._known[id(thing)] = thing, digest
        return digest


def _sha256(*pieces: bytes) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


def _parts(thing: Any) -> Iterable[object]:
    """What `thing` is made of, after a word for what it is."""
    kind = type(thing)
    if kind in (tuple, list):
        return kind.__name__, *thing
    if kind in (set, frozenset):
        return (kind.__name__,), *thing
    if kind in (dict, MappingProxyType):
        return "dict", *thing.items()
    if kind is CodeType:
        return "code", *behaviour(thing)
    if kind is FunctionType:
        return _function_parts(thing)
    if kind is MethodType:
        return "method", thing.__func__, thing.__self__
    if isinstance(thing, ModuleType):
        return _module_parts(thing)
    if isinstance(thing, type):
        return _class_parts(thing)
    if kind in (staticmethod, classmethod):
        return kind.__name__, thing.__func__
    if kind is property:
        return "property", thing.fget, thing.fset, thing.fdel
    if kind is cached_property:
        return "cached property", thing.func
    if kind is np.ndarray or isinstance(thing, np.generic):
        return _array_parts(thing)
    if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):
        return _tensor_parts(thing)
    if isinstance(thing, Enum):
        return "member", kind, thing.name, thing.value
    return _object_parts(thing)


def _function_parts(function: FunctionType) -> Iterable[object]:
    name = libraries.name_of(function, function.__qualname__)
    if name is not None:
        return "library", name
    # Not `__module__`: a wrapper, such as that of `torch.vmap`, takes that of what it wraps.
    code, home = function.__code__, function.__globals__.get("__name__")
    settings = (function.__defaults__, function.__kwdefaults__, vars(function))
    if str(home).startswith("hdattention.report.") and "__wrapped__" in vars(function):
        return "stored", vars(function)["__wrapped__"]  # its report changes nothing in its table
    if libraries.is_known(home):
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        return "made by a library", home, code.co_qualname, settings, enclosed
    libraries.check_reads(code)
    used = references(function) | _builtins_used(function)
    return "function", function.__name__, code, settings, used, *_imported(function)


def _builtins_used(function: FunctionType) -> dict[str, object]:
    steps = instructions(function.__code__)
    names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    unshadowed = [name for name in names if name not in function.__globals__]
    return {name: getattr(builtins, name, None) for name in unshadowed}


def _imported(function: FunctionType) -> Iterator[object]:
    """What the `import` statements in the body of `function` give it."""
    steps = list(instructions(function.__code__))
    for position, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            # The two instructions before it load the number of dots, and the names after `import`.
            level, names = steps[position - 2].argval, steps[position - 1].argval
            module = __import__(step.argval, function.__globals__, None, names, level)
            yield [getattr(module, name) for name in names] if names else module


def _module_parts(module: ModuleType) -> Iterable[object]:
    if libraries.is_known(module.__name__):
        return "library", module.__name__
    members = {name: value for name, value in vars(module).items() if not name.startswith("__")}
    return "module", sorted(members.items()), vars(module).get("__getattr__")


def _class_parts(kind: type) -> Iterable[object]:
    if kind.__flags__ & _IMMUTABLE_TYPE:
        if not libraries.is_known(kind.__module__):
            raise Doubt
        return "library", kind.__module__, kind.__qualname__
    name = libraries.name_of(kind, kind.__qualname__)
    if name is not None:
        return "library", name
    left_out = {*_BOOKKEEPING, *_slots(kind)}  # a copy that was sent to a worker has no slots
    members = {name: value for name, value in vars(kind).items() if name not in left_out}
    if isinstance(kind, EnumType):  # its `_sunder_` names are tables of its members
        members = {name: value for name, value in members.items() if not _is_sunder(name)}
    return "class", kind.__name__, type(kind), kind.__bases__, sorted(members.items())


def _is_sunder(name: str) -> bool:
    return name.startswith("_") and name.endswith("_") and not name.startswith("__")


def _array_parts(array: np.ndarray | np.generic) -> Iterable[object]:
    entries = array.tolist() if array.dtype.hasobject else array.tobytes()
    return "array", type(array), array.dtype.descr, array.shape, entries


def _tensor_parts(tensor: Any) -> Iterable[object]:
    dense = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    # As bytes, since NumPy lacks some of torch's types.
    entries = dense.flatten().contiguous().view(sys.modules["torch"].uint8).numpy().tobytes()
    return "tensor", type(tensor), str(tensor.dtype), tuple(tensor.shape), entries, vars(tensor)


def _object_parts(thing: Any) -> Iterable[object]:
    """Its class and its state, as pickle would describe them."""
    kind = type(thing)
    reducer = copyreg.dispatch_table.get(kind)
    described = reducer(thing) if reducer else thing.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(described, str):
        return _named_parts(thing, described)
    # A call that makes it; then, if it has them, its state and iterators over its items.
    maker, arguments, *rest = described
    state = rest[0] if rest else None
    items = [list(part) if isinstance(part, Iterator) else part for part in rest[1:]]
    if kind.__module__.startswith("hdattention."):
        state = _without_cached(state, kind)
    elif not libraries.is_known(kind.__module__):
        # A class of the user's may keep some of its attributes from pickle, or hold more.
        state = (_attributes(thing), state if _describes_itself(kind) else None)
    return "object", kind, maker, arguments, state, items


def _named_parts(thing: object, name: str) -> Iterable[object]:
    """For an object that pickle knows by `name` alone."""
    full_name = libraries.name_of(thing, name)
    if full_name is not None:
        return "library", full_name
    if hasattr(thing, "__wrapped__"):  # as under `functools.cache`
        return "wrapper", type(thing), vars(thing)
    raise Doubt


def _without_cached(state: object, kind: type) -> object:
    """The state of a problem or a target, without what it has worked out since it was made."""
    if not isinstance(state, dict):
        return state
    return {
        name: value
        for name, value in state.items()
        if not isinstance(getattr(kind, name, None), cached_property)
    }


def _describes_itself(kind: type) -> bool:
    methods = ("__reduce_ex__", "__reduce__", "__getstate__")
    return any(getattr(kind, name) is not getattr(object, name) for name in methods)


def _attributes(thing: object) -> list[tuple[str, object]]:
    slots = [name for base in type(thing).__mro__ for name in _slots(base)]
    filled = {name: getattr(thing, name) for name in slots if hasattr(thing, name)}
    return sorted((filled | getattr(thing, "__dict__", {})).items())


def _slots(kind: type) -> list[str]:
    return [name for name, member in vars(kind).items() if type(member) is MemberDescriptorType]
