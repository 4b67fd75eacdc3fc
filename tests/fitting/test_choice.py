"""The search finds the best weight decay in any units, and the error that it reports is right."""

from contextlib import contextmanager

import numpy as np
import pytest

import hdattention as hd
from hdattention.fitting import fit as fit_module
from hdattention.fitting.left_out import Tilter

pytestmark = pytest.mark.filterwarnings("ignore::hdattention.CaveatWarning")

N = 250


def least_test_error(x, y, decays, **options):
    fits = (hd.fit(x[:N], y[:N], decay, method="left out", **options) for decay in decays)
    return min(fit.error(x[N:], y[N:]) for fit in fits)


@pytest.mark.parametrize(
    ("long", "options"),
    [
        (slice(1), {"loss": "linear", "model": "direct"}),
        (slice(None, None, 50), {"loss": "cross_entropy", "width": 0.5}),
        (slice(0), {"width": 0.1}),
    ],
    ids=["one long sample", "some long samples", "a narrow head"],
)
def test_the_search_is_not_stopped_by_a_noisy_estimate(teacher, long, options):
    x = teacher.tokens(N + 3000)
    x[long] *= 10
    y = teacher.logits(x) if options.get("loss") == "linear" else teacher.attention(x)
    fit = hd.fit(x[:N], y[:N], **options)
    least = least_test_error(x, y, np.geomspace(100, 0.03, 8), **options)
    assert fit.error(x[N:], y[N:]) < 1.1 * least


@pytest.mark.parametrize("model", ["untied", "tied", "direct"])
@pytest.mark.parametrize(("tokens", "labels"), [(1e-5, 1), (1e5, 1), (1, 1e6), (1e4, 1e-6)])
def test_units_change_nothing(teacher, model, tokens, labels):
    x = teacher.tokens(N)
    y, options = teacher.logits(x), {"model": model, "loss": "linear"}
    usual, scaled = hd.fit(x, y, **options), hd.fit(tokens * x, labels * y, **options)
    assert scaled.converged
    assert scaled.left_out_error / labels**2 == pytest.approx(usual.left_out_error, rel=0.01)
    again = hd.fit(tokens * x, labels * y, scaled.weight_decay, **options)
    assert again.train_error == pytest.approx(scaled.train_error, rel=0.01)


def test_columns_of_unequal_units_come_to_rest_at_the_same_minimum_soon(teacher):
    x = teacher.tokens(N)
    arguments = x * np.geomspace(1, 1e3, teacher.d), teacher.attention(x), 0.3
    fit, exact = (hd.fit(*arguments, method="left out", tol=tol) for tol in (0.01, 1e-4))
    assert fit.converged and fit.passes < 1000
    assert fit.train_error == pytest.approx(exact.train_error, rel=1e-4)


def test_the_search_goes_up_when_there_is_nothing_to_learn(teacher):
    x, noise = teacher.tokens(N), teacher.rng.standard_normal((N, 4, 4))
    fit = hd.fit(x, noise, model="direct", loss="linear")
    assert fit.predict(x).std() < 0.08
    assert "edge" not in fit.row()["caveat_kinds"]


def test_labels_without_noise_are_met(teacher):
    x = teacher.tokens(N)
    fit = hd.fit(x, teacher.logits(x, 0), loss="linear", width=0.3)
    assert fit.left_out_error < 1e-6 * fit.baseline_error


def test_the_best_width_is_the_rank_of_the_teacher_where_a_wider_head_has_room_to_overfit(teacher):
    x = teacher.tokens(100)
    y = teacher.logits(x)
    fit = hd.fit(x, y, 0.01, loss="linear", width=[0.1, 0.3, 1])
    assert fit.width == 0.3 and fit.weights["query"].shape == (10, 3)
    assert list(fit.path.width) == [1, 0.3, 0.1]
    found = hd.fit(x, y, loss="linear", width="best")
    assert list(found.path.width.unique()) == [1, 0.5, 0.2]  # too narrow, so 0.1 is not tried
    assert found.left_out_error <= 1.003 * found.path.left_out_error.min()


def test_the_best_width_of_a_rotary_head_has_whole_pairs(teacher):
    x = teacher.tokens(100)
    path = hd.fit(x, teacher.attention(x), 1, width="best", rotary=100).path
    assert len(path) > 1 and not (path.width * teacher.d % 2).any()


def test_folds_are_fits_without_those_samples(teacher):
    x = teacher.tokens(100)
    y, names = teacher.logits(x), np.arange(100) % 10
    options = {"weight_decay": 1, "loss": "linear", "model": "direct", "tol": 1e-4}
    fit = hd.fit(x, y, groups=names, **options)
    for name in range(3):
        held = names == name
        error = hd.fit(x[~held], y[~held], **options).error(x[held], y[held])
        # A nineteenth of the gap is put down to the samples that the fold's fit lacks.
        expected = error - (error - fit.error(x[held], y[held])) / 19
        assert fit.left_out_losses[held].mean() == pytest.approx(expected, rel=1e-4)


def test_a_left_out_error_that_folds_confirm_is_kept_and_a_wrong_one_is_not(teacher, monkeypatch):
    x = teacher.tokens(2 * N)
    y = teacher.attention(x)
    sound = hd.fit(x, y)
    assert sound.method == "left out" and sound.row() == hd.fit(x, y, method="left out").row()

    compare = Tilter.compare

    def too_low(*arguments):
        found = compare(*arguments)
        return found._replace(losses=0.8 * found.losses)

    monkeypatch.setattr(Tilter, "compare", too_low)
    caught = hd.fit(x, y)
    assert caught.method == "folds"
    assert caught.left_out_error == pytest.approx(sound.left_out_error, rel=0.03)


def test_clean_hard_labels_get_the_error_of_new_samples(teacher):
    x = teacher.tokens(N + 5000)
    y = np.eye(4)[teacher.logits(x, 0).argmax(axis=2)]
    fit = hd.fit(x[:N], y[:N], width=0.5)
    assert fit.left_out_error == pytest.approx(fit.error(x[N:], y[N:]), abs=2 * fit.standard_error)


def test_the_bar_moves_within_a_fit_and_never_fills(teacher, monkeypatch):
    amounts = []

    @contextmanager
    def bar(label, total):
        yield lambda amount, note=None: amounts.append(amount / total)

    monkeypatch.setattr(fit_module, "progress", bar)
    x = teacher.tokens(N)
    fit = hd.fit(x, teacher.attention(x), 0.1, method="left out")
    assert np.count_nonzero(amounts) > fit.passes / 2
    assert min(amounts) >= 0 and 0.5 < sum(amounts) < 1
