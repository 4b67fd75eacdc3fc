"""The theories beyond the paper, against a separate implementation and other groups' numbers."""

import numpy as np
import pytest
from scipy.fft import dct

import hdattention as hd


def target_of(row):
    if row.target == "ramp":
        d = int(row.d)
        values = 2.5 * np.maximum(1 - np.arange(d) / (row.parameter * d), 0)
        basis = dct(np.eye(d), norm="ortho", axis=0)
        return hd.Matrix((basis * values) @ basis.T)
    if row.target == "power_law":
        return hd.PowerLaw(row.parameter, row.d)
    return (hd.Product if row.target == "product" else hd.MarchenkoPastur)(row.parameter)


def tokens_of(row):
    if np.isnan(row.covariance_exponent):
        return row.inputs
    variances = np.arange(1, row.d + 1) ** -row.covariance_exponent
    return hd.Tokens(row.inputs, covariance=variances / variances.mean())


def test_a_separate_implementation(reference):
    fields = [
        "alpha",
        "weight_decay",
        "noise",
        "tokens",
        "model",
        "width",
        "loss",
        "causal",
        "heads",
    ]
    for index, row in reference("extension_values.csv").iterrows():
        parts = {"inputs": tokens_of(row), "target_heads": row.heads}
        solution = hd.solve(hd.Problem(target_of(row), **row[fields], **parts), modes=row.modes)
        for name, expected in row["test_error":"rank"].dropna().items():
            ours = np.atleast_2d(getattr(solution, name)).diagonal().mean()
            assert ours == pytest.approx(expected, rel=row.tolerance), (index, name)


def test_published_quadratic_networks(reference):
    for row in reference("published_quadratic.csv").itertuples():
        problem = hd.Problem(
            target_of(row),
            row.alpha,
            row.weight_decay,
            row.noise,
            1,
            width=row.width,
            loss="linear",
        )
        tolerance = 0.001 if row.source == "martin" else 0.01
        assert hd.solve(problem).mse == pytest.approx(row.mse, rel=tolerance), row
