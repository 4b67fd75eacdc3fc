"""What `fit` makes of the arrays that people have: masks, padding, booleans and other lengths."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import softmax

import hdattention as hd
from hdattention.fitting.padding import hidden_logits

pytestmark = pytest.mark.filterwarnings("ignore::hdattention.CaveatWarning")

N, T = 200, 4
EARLIER = np.tri(T, dtype=bool)
QUICK = {"weight_decay": 0.3, "method": "left out"}


def test_the_default_student_is_untied_and_beats_a_constant_guess(teacher):
    x = teacher.tokens(N)
    fit = hd.fit(x, teacher.attention(x, 0.1, EARLIER))
    assert fit.causal and not fit.caveats
    assert fit.left_out_error < fit.baseline_error / 10
    assert not np.allclose(fit.query_key, fit.query_key.T, atol=0.1)


@pytest.mark.parametrize("hidden", [-np.inf, -1e4, np.finfo("f4").min, 0])
def test_logits_show_a_causal_mask_in_several_ways(teacher, hidden):
    x = teacher.tokens(N)
    logits = teacher.logits(x)
    found = hd.fit(x, np.where(EARLIER, logits, hidden), loss="linear", **QUICK)
    assert found.row() == hd.fit(x, logits, loss="linear", causal=True, **QUICK).row()
    assert not hd.fit(x, logits, loss="linear", **QUICK).causal


@pytest.mark.parametrize("causal", [False, True])
def test_attended_tokens_show_a_causal_mask(teacher, causal):
    x = teacher.tokens(N)
    attended = teacher.attention(x, seen=EARLIER | (not causal)) @ x
    assert hd.fit(x, attended, task="seq2seq", **QUICK).causal == causal


def test_a_head_that_is_told_the_wrong_mask_says_that_it_is_no_better_than_a_constant(teacher):
    x = teacher.tokens(N)
    with pytest.warns(hd.CaveatWarning, match="constant guess"):
        hd.fit(x, teacher.attention(x, seen=EARLIER), causal=False)


def test_the_baseline_is_that_of_the_best_constant(teacher):
    x = teacher.tokens(N)
    A, logits = teacher.attention(x), 3 + teacher.logits(x)

    def baseline(labels, **options):
        return hd.fit(x, labels, **QUICK, **options).baseline_error

    assert baseline(A) == pytest.approx(A.var(axis=0).sum())
    assert baseline(logits, loss="linear") == pytest.approx(logits.var(axis=0).sum())
    entropy = np.sum(A * np.log(A / A.mean(axis=0))) / N
    assert baseline(A, loss="cross_entropy") == pytest.approx(entropy)

    def attended(guess):
        return np.sum(((softmax(guess.reshape(T, T), axis=1) - A) @ x) ** 2) / (N * teacher.d)

    least = minimize(attended, np.zeros(T * T)).fun
    assert baseline(A @ x, task="seq2seq") == pytest.approx(least, rel=1e-4)
    quartic = hd.Loss(lambda a, b: ((a - b) ** 4).sum((-2, -1)))
    least = minimize(lambda c: np.sum((c - logits.reshape(N, -1)) ** 4) / N, np.zeros(T * T)).fun
    assert baseline(logits, loss=quartic) == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor, np.ndarray.tolist])
def test_booleans_are_numbers(teacher, kind):
    x = teacher.tokens(N) > 0
    hard = np.eye(T, dtype=bool)[teacher.logits(1.0 * x).argmax(axis=2)]
    fit = hd.fit(kind(x), kind(hard), **QUICK)
    assert fit.row() == hd.fit(1.0 * x, 1.0 * hard, **QUICK).row()


@pytest.mark.parametrize("places", [[0, 1, 2], [1, 2, 3], [0, 1, 3]], ids=["right", "left", "gap"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("loss", "task"),
    [
        ("square", "seq2lab"),
        ("cross_entropy", "seq2lab"),
        ("linear", "seq2lab"),
        ("square", "seq2seq"),
    ],
)
def test_a_mask_makes_padding_vanish(teacher, places, causal, loss, task):
    x, seen = teacher.tokens(N, 3), np.tri(3, dtype=bool) | (not causal)
    y = (
        np.where(seen, teacher.logits(x), -1e4)
        if loss == "linear"
        else teacher.attention(x, 1, seen)
    )
    padded_x, mask = np.full((N, T, teacher.d), np.nan), np.zeros((N, T), int)
    padded_x[:, places], mask[:, places] = x, 1
    if task == "seq2seq":
        y, padded_y, where = y @ x, np.full(padded_x.shape, np.nan), np.s_[:, places]
    else:
        padded_y, where = np.full((N, T, T), -1e4), np.ix_(range(N), places, places)
    padded_y[where] = y

    options = QUICK | {"loss": loss, "task": task, "tol": 1e-3}
    plain, padded = hd.fit(x, y, **options), hd.fit(padded_x, padded_y, mask=mask, **options)
    assert padded.causal == causal
    assert padded.train_error == pytest.approx(plain.train_error, rel=1e-3)
    assert padded.left_out_error == pytest.approx(plain.left_out_error, rel=0.02)
    assert padded.baseline_error == pytest.approx(plain.baseline_error, rel=1e-3)
    assert plain.error(padded_x, padded_y, mask=mask) == pytest.approx(plain.train_error, rel=1e-5)
    predicted = plain.predict(padded_x, mask=mask)
    np.testing.assert_allclose(predicted[where], plain.predict(x), atol=1e-5)
    assert not predicted[mask == 0].any()


@pytest.mark.parametrize("hidden", [-1e4, -1e9, np.finfo("f4").min, -np.inf])
@pytest.mark.parametrize("causal", [False, True])
def test_padding_without_a_mask_is_refused(teacher, hidden, causal):
    x = teacher.tokens(N)
    real = np.arange(T) < teacher.rng.integers(2, T + 1, (N, 1))
    seen = real[:, None] & (EARLIER | (not causal))
    logits = teacher.logits(x) + np.where(seen, 0, hidden)
    for labels, loss in [(logits, "linear"), (softmax(logits, axis=2), "square")]:
        with pytest.raises(hd.InputError, match="mask="):
            hd.fit(x, labels, loss=loss, **QUICK)
        fit = hd.fit(x, labels, loss=loss, mask=real, **QUICK)
        assert fit.causal == causal and fit.left_out_error < 0.6 * fit.baseline_error


@pytest.mark.parametrize("chosen", [1, 2])
def test_queries_that_all_choose_the_same_keys_are_not_taken_for_padding(teacher, chosen):
    x = teacher.tokens(N)
    top = x[..., 0].argsort().argsort() < chosen
    fit = hd.fit(x, top[:, None].repeat(T, axis=1) / chosen, bias=True, **QUICK)
    assert fit.left_out_error < fit.baseline_error / 2


def test_large_logits_are_not_taken_for_a_mask(teacher):
    x = teacher.tokens(N)
    distances = np.sum((x[:, :, None] - x[:, None]) ** 2, axis=3)
    for logits in (1e5 * teacher.logits(x), -1e5 * distances, teacher.logits(x) - 1e4):
        assert not hidden_logits(logits).any()


@pytest.mark.parametrize("options", [{}, {"rotary": 30}, {"bias": True}], ids=str)
def test_a_causal_head_predicts_samples_of_another_length(teacher, options):
    x, longer = teacher.tokens(N), teacher.tokens(5, 7)
    fit = hd.fit(x, teacher.attention(x, seen=EARLIER), **QUICK, **options)
    A = fit.predict(longer)
    np.testing.assert_allclose(A[:, :T, :T], fit.predict(longer[:, :T]), atol=1e-5)
    assert fit.error(longer, A) == pytest.approx(0, abs=1e-9)
    with pytest.raises(hd.InputError, match="at least 2"):
        fit.predict(longer[:, :1])
