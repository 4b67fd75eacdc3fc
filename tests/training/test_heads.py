import numpy as np
import pytest

import hdattention as hd
from hdattention.training.observer import match
from hdattention.training.options import Options
from hdattention.training.starts import starts_for

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.2), 4, 0.01, noise=0.1, heads=2, target_heads=2)
D = 12
STARTS = ("random", "target")


def test_two_heads_specialise_from_either_start():
    random, near = (hd.simulate(PROBLEM, D, start=s, record=20) for s in STARTS)
    assert random.converged and near.converged
    np.testing.assert_array_equal(random.target, near.target)
    np.testing.assert_allclose(random.m, near.m, rtol=0.02)
    assert near.own_overlap > 2 * near.cross_overlap
    assert near.history.own_overlap[0] == pytest.approx(np.sum(near.target**2) / (2 * D), rel=0.1)
    assert random.history.own_overlap[0] < 0.2 * random.own_overlap
    assert near.steps < random.steps


@pytest.mark.filterwarnings("ignore:the run did not converge")
@pytest.mark.parametrize(("heads", "targets"), [(1, 2), (2, 1), (2, 3), (3, 2), (8, 8)])
def test_every_array_of_a_run_has_its_heads_in_the_same_order(heads, targets):
    problem = PROBLEM.replace(heads=heads, target_heads=targets)
    run = hd.simulate(problem, D, max_steps=30, record=10, start="random")
    S, S0, (W,) = run.query_key, run.target, run.factors
    assert (S.shape, S0.shape) == ((heads, D, D), (targets, D, D))
    np.testing.assert_allclose(W @ W.mT / D, S, atol=1e-12)
    np.testing.assert_allclose(run.m, np.einsum("hij,kij->hk", S, S0) / D)
    np.testing.assert_allclose(run.q, np.einsum("hij,kij->hk", S, S) / D)
    np.testing.assert_allclose(run.eigenvalues[:, 0], np.linalg.eigvalsh(S)[:, -1])
    np.testing.assert_array_equal(run.history.m[-1], run.m)
    assert run.overlaps.shape == run.history.eigenvalues.shape[1:] == (heads, D)
    assert hd.evaluate(problem, S[::-1]) == pytest.approx(run.test_error, rel=1e-6)

    order, own = match(run.m)
    pairs = min(heads, targets)
    assert list(order) == list(range(heads))
    assert run.own_overlap == pytest.approx(run.m[range(pairs), own[:pairs]].mean())
    total = pairs * run.own_overlap + (run.m.size - pairs) * run.cross_overlap
    assert total == pytest.approx(run.m.sum())
    assert run.mse == pytest.approx(np.sum((S - S0[own]) ** 2) / (heads * D))


@pytest.mark.parametrize(
    ("m", "heads", "targets"),
    [
        ([[0.9, 1.0], [0.1, 0.8]], [0, 1], [0, 1]),  # not each head's own favourite
        ([[0.2, 0.3], [0.1, 1.0], [1.0, 0.1]], [2, 1, 0], [0, 1, 1]),
        ([[0.1, 0.2, 1.0], [1.0, 0.3, 0.2]], [1, 0], [0, 2]),
    ],
)
def test_heads_are_matched_for_the_largest_total_overlap(m, heads, targets):
    assert [list(part) for part in match(np.array(m))] == [heads, targets]


def test_a_table_has_matrices_and_their_means():
    table = hd.sweep(PROBLEM, d=8, heads=[1, 2], start="target", workers=1)
    assert [m.shape for m in table["m"]] == [(1, 2), (2, 2)]
    assert table["own_overlap"][1] == pytest.approx(np.trace(table["m"][1]) / 2)
    assert table["cross_overlap"][0] == table["m"][0].min()
    assert table["test_error"][1] < table["test_error"][0]


@pytest.mark.filterwarnings("ignore:the run did not converge")
@pytest.mark.parametrize("model", ["tied", "untied", "direct"])
def test_any_student_can_start_from_its_target(model):
    target = hd.Product(0.5) if model == "untied" else PROBLEM.target
    problem = PROBLEM.replace(model=model, target=target, noise=0, beta=2)
    run = hd.simulate(problem, 8, start="target", init_scale=1e-9, max_steps=1, record=True)
    assert run.history.test_error[0] < 1e-10


# Two heads from a random start mostly come to rest far from these targets.
STICKY = hd.Problem(hd.MarchenkoPastur(0.25), 0.5, 1e-3, heads=2, target_heads=2)


def test_the_default_recovers_targets_that_random_starts_miss():
    default, random = (hd.sweep(STICKY, 24, 4, start=s, workers=1) for s in ("auto", "random"))
    assert default["converged"].all() and random["converged"].all()
    assert (default["train_loss"] <= random["train_loss"]).all()
    assert default["test_error"].max() < random["test_error"].median() / 10


@pytest.mark.filterwarnings("ignore:the run did not converge")
@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, {"record": 10}),
        ({}, {"optimizer": "adam", "max_steps": 30}),
        ({}, {"optimizer": "gd", "max_steps": 30}),
        ({"heads": 3}, {}),
        ({"target_heads": 3}, {}),
        ({"target_heads": 1}, {}),
        ({"model": "direct"}, {}),
        ({"rotary": 30, "width": 0.25}, {}),
        ({"rotary": 30, "width": 0.5, "heads": 1, "target_heads": 1}, {}),
        ({"rotary": 30, "width": 0.75, "model": "untied"}, {}),
    ],
    ids=str,
)
def test_the_default_is_the_run_of_the_start_that_ends_lower(changes, options):
    problem = PROBLEM.replace(target=hd.MarchenkoPastur(0.5), **changes)
    default = hd.simulate(problem, 8, **options)
    runs = {start: hd.simulate(problem, 8, start=start, **options) for start in STARTS}
    assert runs["random"].train_loss != runs["target"].train_loss
    assert default.train_loss == min(run.train_loss for run in runs.values())
    assert default.row() == runs[default.started].row()
    np.testing.assert_equal(default.arrays(), runs[default.started].arrays())
    assert default.options.start == "auto"


def test_the_objective_chooses_the_start_and_the_test_error_does_not():
    problem = STICKY.replace(target_heads=1, alpha=0.6, noise=0.1)
    default, near = hd.simulate(problem, 32), hd.simulate(problem, 32, start="target")
    assert default.started == "random"
    assert default.train_loss < near.train_loss and default.test_error > near.test_error


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"heads": 1}, {}),
        ({}, {"init_seed": 0}),
        ({}, {"init_scale": 0.5}),
        ({}, {"optimizer": "sgd", "max_steps": 3}),
    ],
    ids=str,
)
def test_where_the_default_is_the_random_start_alone(changes, options):
    assert starts_for(STICKY.replace(**changes), Options(**options)) == ("random",)


def test_a_table_and_a_store_say_which_start_won(tmp_path):
    table = hd.sweep(STICKY, 24, [1], start=["auto", "random"], store=tmp_path, workers=1)
    assert list(table["start"]) == ["auto", "random"]
    assert list(table["started"]) == ["target", "random"]
    assert sorted(hd.read_store(tmp_path)["started"]) == ["random", "target"]
