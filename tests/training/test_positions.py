"""Rotary and correlated positions, from the data to a table of runs."""

import numpy as np
import pytest
import torch

import hdattention as hd

D = 8
ROTARY = hd.Problem(hd.Product(0.5), 6, 0.01, tokens=3, width=0.5, model="untied", rotary=10)
ORDERED = hd.Tokens(covariance=np.linspace(0.5, 2, D), positions=0.6)


@pytest.mark.parametrize(
    "changes",
    [{}, {"inputs": ORDERED}, {"target": hd.MarchenkoPastur(0.5), "model": "tied"}],
    ids=str,
)
def test_a_rotary_target_is_recovered_with_every_frequency(changes):
    problem = ROTARY.replace(**changes)
    run = hd.simulate(problem, D, start="target", init_scale=0.3, record=1000)
    assert run.converged and run.test_error < 1e-3 * run.history.test_error[0] and run.mse < 1e-3
    np.testing.assert_allclose(run.frequency_overlaps, [1, 1], atol=0.02)
    assert run.history.frequency_overlaps.shape == (2, 2)
    assert hd.evaluate(problem, hd.dataset(problem, D).factors) < 1e-12


def test_the_default_recovers_a_rotary_target_that_a_random_start_misses():
    problem = hd.Problem(hd.MarchenkoPastur(0.25), 0.6, 1e-3, tokens=4, width=0.25, rotary=30)
    default, random = (hd.simulate(problem, 32, 1, start=start) for start in ("auto", "random"))
    assert default.converged and random.converged and default.started == "target"
    assert default.test_error < random.test_error / 100


@pytest.mark.parametrize("changes", [{}, {"inputs": ORDERED, "heads": 2}], ids=str)
def test_every_way_to_the_test_error_agrees(changes, tmp_path):
    problem = ROTARY.replace(noise=0.3, weight_decay=0.3, **changes)
    run = hd.simulate(problem, D)
    assert run.evaluate(run.factors) == hd.evaluate(problem, run.factors)
    assert run.evaluate(run.factors) == pytest.approx(run.test_error)
    row = hd.sweep(problem, D, keep="factors", validation=20_000, store=tmp_path).iloc[0]
    assert hd.evaluate(problem, row.factors) == pytest.approx(row.test_error)
    assert (row.rotary, row.frequency_overlaps.shape) == (10, (2,))

    layer, data = hd.layer(problem, D), hd.dataset(problem, D, split="validation", n=20_000)
    layer.U.data, layer.V.data = torch.tensor(row.factors).float()
    found = layer.loss(data.x, data.labels).mean().item()
    assert found == pytest.approx(row.validation_error, rel=1e-4)
    assert found == pytest.approx(run.test_error, abs=6 * run.test_error_sem)
    assert hd.evaluate(problem, tuple(layer.parameters())) == pytest.approx(row.test_error, 1e-4)
    with pytest.raises(hd.InputError, match="give its finite factors"):
        run.evaluate(run.query_key)


@pytest.mark.parametrize("rotary", [None, 10])
def test_whole_sequences_are_drawn_intact_and_trained_on(rotary):
    pool = hd.dataset(ROTARY.replace(inputs=ORDERED), n=300).x
    problem = ROTARY.replace(inputs=hd.Tokens.from_array(pool), rotary=rotary)
    assert {x.tobytes() for x in hd.dataset(problem).x} <= {x.tobytes() for x in pool}
    run = hd.simulate(problem, start="target", init_scale=0.3)
    assert run.converged and run.mse < 1e-3 and run.test_error < 1e-3


@pytest.mark.parametrize("rotary", [None, 3])
def test_scores_of_correlated_positions_have_mean_zero(rotary):
    changes = {"target": hd.MarchenkoPastur(1), "inputs": ORDERED, "loss": "linear"}
    logits = hd.dataset(ROTARY.replace(rotary=rotary, **changes), n=20_000).labels
    assert np.all(np.abs(logits.mean(axis=0)) < 4 * logits.std(axis=0) / len(logits) ** 0.5)


@pytest.mark.parametrize(
    "changes", [{}, {"regulariser": hd.Penalty(lambda U, V: (U**2 + V**2).sum())}]
)
def test_without_a_slack_the_zero_phase_ends_at_zero_and_a_small_start_does_not(changes):
    run = hd.simulate(ROTARY.replace(weight_decay=100, **changes), D)
    assert run.converged and not run.query_key.any()
    assert hd.simulate(ROTARY.replace(**changes), D, init_scale=1e-4, tol=0.1).q > 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"width": 3 / D}, "the student has 3 to turn"),
        ({"target": hd.Product(3 / D)}, "the target has 3 to turn"),
    ],
)
def test_refusals(changes, message):
    for call in (hd.simulate, hd.sweep):
        with pytest.raises(hd.InputError, match=message):
            call(ROTARY.replace(**changes), D)


@pytest.mark.filterwarnings("ignore:the run did not converge")
@pytest.mark.parametrize("fraction", [1, 0.5])
@pytest.mark.parametrize("width", [0.5, 1, 1.5])
def test_a_student_as_wide_as_its_target_or_wider_can_start_at_it(width, fraction):
    """Its frequencies then include the target's, so the start has the target's every S_k."""
    problem = ROTARY.replace(width=width, rotary=hd.Rotary(10, fraction), beta=2)
    run = hd.simulate(problem, D, start="target", init_scale=1e-9, max_steps=1, record=True)
    assert run.history.test_error[0] < 1e-10


def test_a_narrower_student_starts_with_the_pairs_whose_frequencies_it_has():
    rotary = hd.Rotary(10)
    moves = rotary.nearest(12, 4)
    assert np.array_equal(moves.T @ moves, np.eye(4))
    np.testing.assert_allclose(
        rotary.turn(np.eye(12), np.array(3)) @ moves, moves @ rotary.turn(np.eye(4), np.array(3))
    )


@pytest.mark.parametrize(
    ("p", "fraction", "turning"), [(16, 0.25, 4), (19, 0.25, 4), (9, 0.3, 2), (17, 0.4, 6)]
)
def test_the_columns_that_turn_are_rounded_down_as_in_gpt_neox(p, fraction, turning):
    moved = hd.Rotary(100, fraction).turn(np.ones(p), np.array(1)) != 1
    assert list(moved) == [column < turning for column in range(p)]


@pytest.mark.parametrize(("family", "fraction"), [("Llama", 1), ("GPTNeoX", 0.5)])
def test_the_layer_attends_as_transformers_does(family, fraction):
    transformers = pytest.importorskip("transformers")
    d, p, T = 16, 8, 6
    rope = {"rope_type": "default", "rope_theta": 50.0, "partial_rotary_factor": fraction}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=8, hidden_size=d, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=2, attention_bias=False, rope_parameters=rope,
        initializer_range=0.4, attn_implementation="eager",
    )  # fmt: skip
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model, x = getattr(transformers, f"{family}Model")(config).eval(), torch.randn(5, T, d)
        theirs = model(inputs_embeds=x, output_attentions=True).attentions[0][:, 0]
        block = model.layers[0]
        if family == "Llama":
            queries, keys = block.self_attn.q_proj.weight[:p], block.self_attn.k_proj.weight[:p]
        else:
            queries, keys = block.attention.query_key_value.weight[: 2 * p].split(p)

        # Theirs divides by √p, and ours by d √p.
        changes = {"tokens": T, "causal": True, "beta": d, "rotary": hd.Rotary(50, fraction)}
        layer = hd.layer(ROTARY.replace(**changes), d, centre=False)
        layer.U.data, layer.V.data = queries.T, keys.T
        torch.testing.assert_close(layer(block.input_layernorm(x)), theirs)
