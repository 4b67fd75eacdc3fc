"""A caveat is heard, once."""

import warnings

import numpy as np
import pytest

import hdattention as hd

PLAIN = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.05, noise=0.5)
DOUBTED = PLAIN.replace(target=hd.Eigenvalues([6] + [0] * 35), model="direct")
TIED = DOUBTED.replace(model="tied")
CALLS = {
    "solve": lambda **store: hd.solve(DOUBTED, **store),
    "curves": lambda **store: hd.learning_curve(DOUBTED, alpha=[1, 2], noise=[0.3, 0.5], **store),
    "best_weight_decay": lambda **store: hd.best_weight_decay(DOUBTED, **store),
    "best_width": lambda **store: hd.best_width(TIED, modes=0, **store),
    "samples_needed": lambda **store: hd.samples_needed(DOUBTED, 0.12, **store),
    "gradient_flow": lambda **store: hd.gradient_flow(TIED, [0, 1], **store),
    "state_evolution": lambda **store: hd.state_evolution(DOUBTED, 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_call_warns_once_also_from_a_store(name, tmp_path):
    for store in (None, tmp_path, tmp_path):
        with pytest.warns(hd.CaveatWarning, match="dominant mode") as caught:
            CALLS[name](store=store)
        assert len(caught) == 1


def test_a_solution_without_caveats_is_silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert hd.solve(PLAIN).caveats == ()
        assert hd.learning_curve(PLAIN, alpha=[0.5, 1])["caveats"].tolist() == ["", ""]


RNG, D = np.random.default_rng(0), 40
TURN = np.linalg.qr(RNG.standard_normal((D, D)))[0]
RAMP = np.diag(np.maximum(np.linspace(-3, 3, D), 0))
SIGNS, NORMAL = np.sign(RNG.standard_normal((20_000, D))), RNG.standard_normal((20_000, D))


@pytest.mark.parametrize(
    ("inputs", "target", "doubted"),
    [
        ("rademacher", RAMP, True),
        (SIGNS, RAMP, True),
        (SIGNS @ TURN, TURN.T @ RAMP @ TURN, True),
        (RNG.laplace(size=(20_000, D)), RAMP, True),
        (SIGNS, TURN.T @ RAMP @ TURN, False),
        (NORMAL, RAMP, False),
        (NORMAL / np.linalg.norm(NORMAL, axis=1, keepdims=True) * D**0.5, RAMP, False),
    ],
    ids=["by name", "signs", "both turned", "laplace", "target turned", "normal", "sphere"],
)
def test_entries_that_line_up_with_the_target_are_a_caveat(inputs, target, doubted):
    inputs = inputs if isinstance(inputs, str) else hd.Tokens.from_array(inputs)
    solution = hd.solve(PLAIN.replace(target=hd.Matrix(target), inputs=inputs))
    assert ("uneven diagonal" in " ".join(solution.caveats)) == doubted
