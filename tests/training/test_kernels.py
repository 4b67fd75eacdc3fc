"""Each compiled kernel against the NumPy step that it speeds up, and runs with NumPy alone."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdattention as hd
from hdattention.model.losses import Pooled
from hdattention.training.devices import DOUBLE, SINGLE
from hdattention.training.fastest import labels_of
from hdattention.training.kernels.losses import COMPILED_LOSSES
from hdattention.training.kernels.products import CompiledProducts
from hdattention.training.losses import BatchLoss
from hdattention.training.samples import gram_for
from hdattention.training.scores import MatrixProducts, Scoring


@given(st.integers(1, 40), st.integers(1, 5), st.integers(2, 70), st.integers(1, 3), st.booleans())
def test_the_compiled_products_are_numpys(n, T, d, heads, shift):
    rng = np.random.default_rng(n)
    x, S = rng.standard_normal((n, T, d), np.float32), rng.standard_normal((heads, d, d))
    g = rng.standard_normal((heads, T, T, n))
    K = rng.random((T, T)) if n % 3 else np.eye(T)
    C = np.diag(rng.random(d)) if n % 2 else None
    scoring, results = Scoring(K, C, shift and T > 1), []
    for products in (MatrixProducts(scoring, DOUBLE), CompiledProducts(scoring, SINGLE)):
        products.start(S, 1.3)
        H = products.forward(x)
        products.backward(g)
        results.append((H, products.total()))
    for plain, fast in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5 * np.abs(plain).max() + 1e-6)


@pytest.mark.parametrize("kind", COMPILED_LOSSES)
@pytest.mark.parametrize("task", ["seq2lab", "seq2seq"])
@given(st.integers(2, 5), st.integers(1, 3), st.booleans(), st.sampled_from([0.01, 1, 100]))
def test_the_compiled_losses_and_labels_are_numpys(kind, task, T, heads, causal, scale):
    rng, loss = np.random.default_rng(T), kind(causal)
    logits, target = scale * rng.standard_normal((2, heads, T, T, 19))
    labels = labels_of(loss, target)
    np.testing.assert_allclose(labels, Pooled(causal, loss=loss).labels(target), atol=1e-12)

    gram = gram_for(task, rng.standard_normal((19, T, 7)))
    plain, fast = BatchLoss(loss, labels, gram), COMPILED_LOSSES[kind](loss, labels, gram)
    np.testing.assert_allclose(fast.value(logits), plain.value(logits), atol=1e-10)
    (value, gradient), (expected, expected_gradient) = fast(logits), plain(logits)
    assert value == pytest.approx(expected, abs=1e-10)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-12)
    if heads == 1:  # the aids for a small weight decay weigh each term
        np.testing.assert_allclose(fast.terms(logits)[0], plain.terms(logits)[0], atol=1e-10)


PROBLEMS = {
    "tied": "hd.Problem(hd.MarchenkoPastur(0.5), 1, 0.03, 0.5)",
    "narrow": "hd.Problem(hd.PowerLaw(1.5, 16), 1, 0.03, 0.5, width=0.125)",
    "wide": "hd.Problem(hd.Eigenvalues([3, 2, 1] + [0] * 13), 1, 0.03, 0.5, width=2)",
    "direct": "hd.Problem(hd.MarchenkoPastur(0.5), 1, 0.03, 0.5, model='direct')",
    "nearly ridgeless": "hd.Problem(hd.MarchenkoPastur(0.5), 0.1, 1e-4, 0.5)",
    "direct and ridgeless": "hd.Problem(hd.PowerLaw(1, 16), 0.1, 1e-5, model='direct')",
}
NUMPY_ALONE = """
import json, sys

class NumPyAlone:
    def find_spec(self, name, path=None, target=None):
        wanted = {"hdattention", "numpy", "lazy_loader", *sys.stdlib_module_names}
        if name.partition(".")[0] not in wanted:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.modules["numba"] = None  # so that asking whether it is there gets an answer
sys.meta_path.insert(0, NumPyAlone())
import hdattention as hd

print(json.dumps([hd.simulate(eval(problem), 16, tol=1e-3).row() for problem in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def rows_with_numpy_alone():
    command = [sys.executable, "-c", NUMPY_ALONE, *PROBLEMS.values()]
    return dict(zip(PROBLEMS, json.loads(subprocess.check_output(command)), strict=True))


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_run_with_numpy_alone_is_the_same_run(rows_with_numpy_alone, name):
    alone = rows_with_numpy_alone[name]
    usual = hd.simulate(eval(PROBLEMS[name], {"hd": hd}), 16, tol=1e-3)
    assert usual.converged and alone["status"] == usual.status
    assert alone["train_loss"] == pytest.approx(usual.train_loss, rel=1e-4)
    assert alone["test_error"] == pytest.approx(usual.test_error, rel=2e-3)
    assert alone["passes"] == pytest.approx(usual.passes, rel=0.5)
