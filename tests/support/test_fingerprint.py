"""A fingerprint changes with all that a function refers to, and with nothing else."""

import os
import subprocess
import sys
from types import ModuleType

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.support.fingerprint import fingerprint

IMPORTS = """
import abc, collections, dataclasses, enum, functools, logging, math, os, threading, types, typing
import numpy as np, pandas as pd, scipy.special, torch
import hdattention as hd
"""
# Each defines `f`, which depends on what stands for NUMBER.
FUNCTIONS = {
    "constant": "f = lambda x: NUMBER * x",
    "set": "f = lambda x: x in {'square', 'huber', 'cosh', 'NUMBER'}",
    "keyword": "f = lambda x: dict(aNUMBER=x)",
    "global": "c = {12: NUMBER}; f = lambda x: [c[y] for y in x]",
    "a global named store": "store = [NUMBER]; f = lambda x: store[0]",
    "closure": "f = (lambda c: lambda x: c * x)(NUMBER)",
    "default": "c = NUMBER; f = lambda x, c=c: c",
    "keyword default": "c = NUMBER; f = lambda x, *, c=c: c",
    "attribute of a function": "f = lambda x: f.c; f.c = NUMBER",
    "shadowed builtin": "eval = lambda x: NUMBER; f = lambda x: eval(len(x))",
    "inner class": "def f(x):\n    class C: c = NUMBER\n    return C.c",
    "recursion": "f = lambda x: g(x); g = lambda x: f(x - 1) if x else NUMBER",
    "partial": "f = functools.partial(torch.mul, other=NUMBER)",
    "cache": "g = functools.cache(lambda: NUMBER); f = lambda x: g()",
    "vmap": "f = torch.vmap(lambda x: NUMBER * x)",
    "options of vmap": "f = torch.vmap(torch.sum, in_dims=NUMBER)",
    "decorator": "f = torch.enable_grad()(lambda x: NUMBER * x)",
    "wraps": "c = NUMBER; f = functools.wraps(torch.nn.functional.relu)(lambda x: c * x)",
    "choice of library function": "g = [0, np.sin, scipy.special.erf][NUMBER]; f = lambda x: g(x)",
    "array": "c = np.zeros(5000); c[2500] = NUMBER; f = lambda x: c",
    "table": "c = pd.DataFrame({'a': ['x'], 'b': [NUMBER]}); f = lambda x: c",
    "tensor": "c = torch.zeros(5000).bfloat16(); c[2500] = NUMBER; f = lambda x: c",
    "sparse tensor": "c = (NUMBER * torch.eye(3)).to_sparse(); f = lambda x: c",
    "dtype": "c = torch.zeros(1, dtype=[0, torch.half, torch.bfloat16][NUMBER]); f = c.mul",
    "problem": "p = hd.Problem(hd.PowerLaw(NUMBER, 9), 1, 1); f = lambda x: p",
    "namespace": "c = types.SimpleNamespace(c=NUMBER); f = lambda x: c.c",
    "named tuple": "c = collections.namedtuple('C', 'c')(NUMBER); f = lambda x: c.c",
    "logger": "log = logging.getLogger('loss'); f = lambda x: log.debug(math.e * NUMBER)",
    "library module": "f = torch.nn.HuberLoss(delta=NUMBER)",
    "parameter": "f = torch.nn.Sequential(torch.nn.PReLU(init=NUMBER))",
    "made class": "f = dataclasses.make_dataclass('C', [], namespace={'c': NUMBER})().__eq__",
    "enum": """
class Kind(enum.Enum):
    A = NUMBER
f = lambda x: Kind.A.value
""",
    "dataclass": """
@dataclasses.dataclass(frozen=True)
class C:
    c: float = dataclasses.field(compare=False)
    d: list = dataclasses.field(default_factory=list)
    def __call__(self, x): return self.c
f = C(NUMBER)
""",
    "base": """
class Base(abc.ABC):
    @property
    def c(self): return NUMBER
class C(Base):
    def method(self, x): return super().c
f = C().method
""",
    "slots": """
class C:
    __slots__ = ("c",)
    def __call__(self, x): return self.c
f = C(); f.c = NUMBER
""",
    "buffer": """
class C(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("c", torch.tensor(NUMBER), persistent=False)
    def forward(self, x): return self.c
f = C()
""",
    "backward": """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x): return x * x
    @staticmethod
    def backward(ctx, g): return NUMBER * g
f = lambda x: Square.apply(x)
""",
    "apply": """
class Square(torch.autograd.Function):
    @staticmethod
    def backward(ctx, g): return NUMBER * g
f = Square.apply
""",
}


def define(source, number=1):
    """`f`, as a script or a notebook would have it."""
    names = {"__name__": "__main__"}
    exec(IMPORTS + source.replace("NUMBER", str(number)), names)
    return names["f"]


@pytest.mark.parametrize("source", FUNCTIONS.values(), ids=FUNCTIONS)
def test_it_changes_with_what_a_function_refers_to_and_not_with_its_place(source):
    one, two = fingerprint(define(source, 1)), fingerprint(define(source, 2))
    assert None not in (one, two)
    assert one != two
    assert fingerprint(define("\n\nunused = threading.Lock()\n" + source)) == one


def test_a_copy_sent_to_a_process_with_another_processor_and_seed_hashes_alike():
    # pickle knows a function under `functools.cache` by its name, so it cannot be sent.
    functions = {name: define(source) for name, source in FUNCTIONS.items() if name != "cache"}
    here = {name: fingerprint(function) for name, function in functions.items()}
    program = (
        "import pickle, sys; from hdattention.support.fingerprint import fingerprint\n"
        "for f in pickle.load(sys.stdin.buffer).values(): print(fingerprint(f))"
    )
    there = subprocess.check_output(
        [sys.executable, "-c", program],
        input=cloudpickle.dumps(functions),
        env=os.environ | {"PYTHONHASHSEED": "7", "ATEN_CPU_CAPABILITY": "default"},
    )
    assert dict(zip(functions, there.decode().split(), strict=True)) == here


@pytest.mark.parametrize("name", ["helpers_of_a_user", "colorsys"])
@pytest.mark.parametrize(
    "source",
    [
        "import HELPERS; f = lambda x: HELPERS.helper(x)",
        "from HELPERS import helper; f = lambda x: helper(x)",
        "import HELPERS; f = lambda x: getattr(HELPERS, 'helper')(x)",
        "def f(x):\n    import HELPERS\n    return HELPERS.helper(x)",
        "def f(x):\n    from HELPERS import helper\n    return helper(x)",
    ],
)
def test_it_follows_helpers_into_the_users_other_modules(source, name, monkeypatch, tmp_path):
    helpers = ModuleType(name)
    helpers.__file__ = str(tmp_path / f"{name}.py")
    exec("SCALE = 1\ndef helper(x): return SCALE * x", vars(helpers))
    monkeypatch.setitem(sys.modules, name, helpers)
    function = define(source.replace("HELPERS", name))
    before = fingerprint(function)
    helpers.SCALE = 2
    assert len({None, before, fingerprint(function)}) == 3


def test_state_that_a_class_keeps_from_pickle_counts():
    source = """
class C:
    def __getstate__(self): return {}
f = C(); f.c = NUMBER
"""
    assert len({None, fingerprint(define(source, 1)), fingerprint(define(source, 2))}) == 3


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda x: list(open('scale'))",
        "f = lambda x: np.loadtxt('scale')",
        "from torch import load as get; f = lambda x: get('scale')",
        "f = lambda x: hd.Eigenvalues.from_file('scale')",
        "f = lambda x: os.environ['SCALE']",
        "f = lambda x: os.getenv('SCALE')",
        "f = lambda x: globals()['scale']",
        "f = functools.partial(eval, 'scale')",
        "f = np.frompyfunc(lambda x: x, 1, 1)",
        "c = (x for x in 'ab'); f = lambda x: c",
        "c = threading.Lock(); f = lambda x: c",
    ],
)
def test_what_it_cannot_see_into_has_no_fingerprint(source):
    assert fingerprint(define(source)) is None


def test_using_a_problem_leaves_its_fingerprint():
    target = hd.Eigenvalues([3, 2, 1])
    problem = hd.Problem(target, 1, 1, loss=hd.Loss(define("f = lambda a, b: (a - b).sum((1, 2))")))
    before = fingerprint(problem)
    problem.columns(), target.atoms, target.sample(3, np.random.default_rng(0))
    assert fingerprint(problem) == before is not None


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from([0.0, "", "0", "list", b"0"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.none(), inner)
    ),
    max_leaves=3,
)


@given(st.lists(VALUES, min_size=20))
def test_plain_values_hash_alike_just_if_they_print_alike(values):
    pairs = {(repr(value), fingerprint(value)) for value in values}
    assert len(pairs) == len({text for text, _ in pairs}) == len({digest for _, digest in pairs})
