"""`hd.fit`: its left-out error against cross-validation, and its cost. Times are CPU seconds.

The real heads are two of distilgpt2's, on the text of Python's own help.
"""

import time
import warnings
from pydoc_data.topics import topics

import numpy as np
from training_speed import in_a_fresh_process

import hdattention as hd
from hdattention import pretrained
from hdattention.fitting.fitter import Fitter
from hdattention.fitting.given import check_labels
from hdattention.model.head import Head
from hdattention.support.threads import one_thread
from hdattention.training.fastest import loss_on
from hdattention.training.options import Options

D, FOLDS = 32, 50
SIZES = (1000, 250)  # the second comes near interpolation
WORST_GAP = 0.10  # beyond this a point must have a caveat
CAUSAL = {"model": "untied", "causal": True}

# Tokens with a mean and variances that fall as 1/i, and labels from a noisy head of the same width.
_ONE_FIT = """
import numpy as np
n, T, d, p, decay = arguments
rng, x, labels = np.random.default_rng(0), np.empty((n, T, d), "f4"), np.empty((n, T, T), "f4")
spread = (np.arange(1, d + 1) * np.mean(1 / np.arange(1, d + 1))) ** -0.5
U, V = rng.standard_normal((2, d, p)) / d**0.5
for i in range(n):
    x[i] = 0.3 + spread * rng.standard_normal((T, d))
    A = np.tril(np.exp(x[i] @ U @ (x[i] @ V).T / p**0.5 + 0.5 * rng.standard_normal((T, T))))
    labels[i] = A / A.sum(axis=1, keepdims=True)
start = time.process_time()
fit = hd.fit(x, labels, decay, model="untied", width=p / d, loss="cross_entropy", causal=True)
result = fit.row() | {"seconds": time.process_time() - start, "bytes": x.nbytes + labels.nbytes}
"""


def cases():
    """Tokens and labels, of which the first few are fitted, and the options of the fit."""
    tied = hd.Problem(hd.MarchenkoPastur(0.5), 1, 1, noise=0.5)
    tokens = hd.Tokens("sphere", 4 / np.arange(1, D + 1), positions=0.4)
    whole = tied.replace(target=hd.Product(0.25), tokens=4, inputs=tokens, rotary=100, **CAUSAL)
    for problem, options in [
        (tied, {}),
        (tied.replace(noise=0.05), {"model": "direct"}),
        (whole, CAUSAL | {"width": 0.25, "loss": "cross_entropy", "rotary": hd.Rotary(100)}),
    ]:
        yield *hd.dataset(problem, D, 1, n=20_000)[:], options | {"centre": True}
    paragraphs = dict.fromkeys(p for text in topics.values() for p in text.split("\n\n"))
    prose = " ".join(" ".join(p for p in paragraphs if len(p) > 200 and p[0] != " ").split())
    model = pretrained.read("distilbert/distilgpt2")
    for place, options in [((1, 6), {}), ((3, 7), {"width": 0.25, "loss": "cross_entropy"})]:
        x, labels = model.samples(*place, prose[:80_000], tokens=4, d=D)
        order = np.random.default_rng(0).permutation(len(x))
        yield x[order], labels[order], CAUSAL | options


def fitter(x, labels, centre=False, **fields):
    """The trainer behind `hd.fit`."""
    head = Head(weight_decay=1, **fields)
    return Fitter(head, check_labels(head, x, labels, 0).samples, centre, Options(), 0)


def path_errors(train, test, decays, options):
    """The error on `test` of fits to `train`, each started from the last."""
    trainer, errors = fitter(*train, **options), []
    samples = check_labels(trainer.head, *test, 0).samples
    for decay in decays:
        objective, end = trainer.fit(decay)
        logits = trainer.logits(objective, end.point, samples.x)
        errors.append(loss_on(samples, trainer.head.sample_loss).value(logits).mean())
    return np.array(errors)


def cross_validation(x, labels, folds, decays, options):
    held = [np.arange(len(x)) % folds == fold for fold in range(folds)]
    paths = [path_errors((x[~h], labels[~h]), (x[h], labels[h]), decays, options) for h in held]
    return np.mean(paths, axis=0)


def trial(n, x, labels, options):
    """Four weight decays against many folds, and a choice among ten against five folds."""
    train, test = (x[:n], labels[:n]), (x[n:], labels[n:])
    decays = fitter(*train, **options).balance() * np.geomspace(0.5, 0.005, 10)
    few = hd.fit(*train, decays[::3], **options).path
    gaps = few.left_out_error / cross_validation(*train, FOLDS, decays[::3], options) - 1

    start = time.process_time()
    fit = hd.fit(*train, decays, **options)
    middle = time.process_time()
    fitter(*train, **options).fit(decays[cross_validation(*train, 5, decays, options).argmin()])
    ratio = (time.process_time() - middle) / (middle - start)
    regret = fit.error(*test) / path_errors(train, test, decays, options).min() - 1
    return gaps.abs().to_numpy(), (few.caveats != "").to_numpy(), ratio, regret


def accuracy_and_speed(n):
    with one_thread(), warnings.catch_warnings(action="ignore"):
        gaps, warned, ratios, regrets = map(
            np.array, zip(*[trial(n, *c) for c in cases()], strict=True)
        )
    far = gaps > WORST_GAP
    heads = f"three synthetic and two real heads, d = {D}"
    return [
        {
            "What": f"the left-out error against {FOLDS} folds, n = {n:,}",
            "Measured": f"{np.median(gaps):.1%} off in the median, {np.median(gaps[3:]):.1%} on "
            f"real heads; {far.sum()} of {gaps.size} beyond {WORST_GAP:.0%}, of which "
            f"{(far & warned).sum()} with a caveat",
            "Method": f"{heads}; four weight decays each; {warned.sum()} points have a caveat",
        },
        {
            "What": f"choosing among ten weight decays, n = {n:,}",
            "Measured": f"{np.median(ratios):.1f} times as fast as five folds in the median "
            f"({ratios.min():.1f} to {ratios.max():.1f}); at most {regrets.max():.1%} above the "
            "best test error",
            "Method": "the same heads; the folds have the same trainer and warm starts, and a last "
            "fit to all samples",
        },
    ]


def cost(n, T, d, p, decay):
    fit = in_a_fresh_process(_ONE_FIT, n, T, d, p, decay)
    peak, data = fit["peak_bytes"] / 1e6, fit["bytes"] / 1e6
    return {
        "What": f"a fit, d = {d}, {p} columns, T = {T}, n = {n:,}",
        "Measured": f"{fit['seconds']:.3g} s, and {peak:.0f} MB at its peak",
        "Method": f"a fresh process; {data:.0f} MB of data; {fit['passes']} passes, left-out error "
        f"included; {'converged' if fit['converged'] else 'not converged'}",
    }


def measure():
    """The rows of this file's table. The weight decay grows with the noise of the gradient, √n."""
    sizes = [(4000, 4, 128, 16, 0.5), (64_000, 4, 128, 16, 2), (5000, 16, 768, 64, 0.3)]
    rows = [row for n in SIZES for row in accuracy_and_speed(n)]
    return rows + [cost(*size) for size in sizes]
