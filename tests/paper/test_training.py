"""Training at d = 100 against the theory, and against the authors' published Adam runs."""

import pandas as pd

import hdattention as hd
from hdattention.report import compare

BASE = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.1, weight_decay=0.01, noise=0.5)
KEYS = ["weight_decay", "alpha"]


def test_published_adam_runs(reference):
    usual = "task == 'seq2lab' and tokens == 2 and beta == 1 and noise == 0.5"
    published = reference("published_adam.csv").query(f"{usual} and weight_decay >= 1e-3")[::6]
    problems = [BASE.replace(**point) for point in published[KEYS].to_dict("records")]
    runs = hd.sweep(problems, d=100, seeds=4, workers=1)
    theory = compare(runs, pd.concat(map(hd.learning_curve, problems)), KEYS)
    assert len(theory) >= 10
    assert compare(runs, published, KEYS)["gap"].abs().median() <= 0.03
    assert theory["gap"].abs().median() <= 0.03
    assert all(theory["gap"].abs() <= 0.05 + 2 * theory["sem"] / theory["theory"])
