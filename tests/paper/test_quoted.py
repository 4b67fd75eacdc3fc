"""A few numbers from elsewhere for each theory, which need no reference folder.

They are in this project's units. Each tolerance is that of the whole table which the number is
from: the other files here check those tables, where they are at hand.
"""

import numpy as np
import pytest
from scipy.fft import dct

import hdattention as hd

MP = hd.MarchenkoPastur
BASE = hd.Problem(MP(0.5), alpha=0.4, weight_decay=0.01, noise=0.5)


@pytest.mark.parametrize(
    ("decay", "alpha", "test_error"),
    [(0.01, 0.106693, 0.290042), (0.001, 0.135039, 0.278606), (0, 0.0862392, 0.350073)],
)
def test_the_papers_state_evolution(decay, alpha, test_error):
    """Boncoraglio et al., arXiv:2509.24914; PenombraET/ExtensiveAttention at 614c5fb."""
    solution = hd.solve(BASE.replace(alpha=alpha, weight_decay=decay))
    assert solution.test_error == pytest.approx(test_error, rel=0.025)


@pytest.mark.parametrize(("alpha", "singular_value"), [(0.1, 0.92401), (4, 1.1694)])
def test_the_papers_spectra(alpha, singular_value):
    """The 80% quantile of their trained weights at d = 200, from the same repository."""
    spectrum = hd.learned_spectrum(hd.solve(BASE.replace(alpha=alpha)))
    assert spectrum.cdf(singular_value**2) == pytest.approx(0.8, abs=0.015)


def test_the_papers_training():
    """Their Adam runs at d = 100, from the same repository. They scatter by 3%."""
    runs = hd.sweep(BASE.replace(alpha=0.193571), d=100, seeds=3, workers=1)
    assert runs.test_error.mean() == pytest.approx(0.217526, rel=0.05)


@pytest.mark.parametrize(("alpha", "mmse"), [(0.0492721, 0.728532), (0.137503, 0.184212)])
def test_the_bayes_floor(alpha, mmse):
    """Boncoraglio et al., arXiv:2506.01582; FabrizioBoncoraglio/BO_ExtensiveRankAttention."""
    assert hd.bayes_optimal(BASE.replace(alpha=alpha, noise=0)).mse == pytest.approx(mmse, abs=1e-3)


def test_a_wide_quadratic_network():
    """Martin, Biroli and Bach, arXiv:2601.10483; simonmartin15/QuadraticNets at 27c4386."""
    problem = hd.Problem(MP(0.3), 0.29926997, 0.32783383, 0.15, tokens=1, loss="linear")
    assert hd.solve(problem).mse == pytest.approx(0.231461, rel=0.001)


def test_a_narrow_quadratic_network():
    """Girardin et al., arXiv:2606.28242; SPOC-group/WidthQuadraticNetworks at b5c649e."""
    problem = hd.Problem(hd.PowerLaw(1.25, 400), 1, 0.39223227, 0.1, 1, width=0.065, loss="linear")
    assert hd.solve(problem).mse == pytest.approx(0.00792793, rel=0.01)


def _anisotropic():
    values, basis = (
        2.5 * np.maximum(1 - np.arange(128) / 64, 0),
        dct(np.eye(128), norm="ortho", axis=0),
    )
    variances = np.arange(1, 129) ** -0.5
    inputs = hd.Tokens(covariance=variances / variances.mean())
    return {"target": hd.Matrix((basis * values) @ basis.T), "inputs": inputs}


HEADS = {"alpha": 1, "weight_decay": 0.005, "noise": 0.1, "heads": 2, "target_heads": 2}
DIRECT = {"alpha": 0.3, "weight_decay": 0.002, "noise": 0.05, "model": "direct"}
UNPUBLISHED = {  # what changes, the test error, and the tolerance
    "direct": ({"target": MP(0.05), **DIRECT}, 0.052239, 0.003),
    "three tokens": ({"alpha": 0.1, "tokens": 3}, 0.30929, 0.003),
    "cross-entropy": ({"weight_decay": 0.03, "loss": "cross_entropy"}, 0.17087, 0.01),
    "causal": ({"causal": True}, 0.10317, 0.01),
    "narrow": ({"weight_decay": 0.02, "width": 0.25}, 0.19099, 0.01),
    "sphere": ({"inputs": "sphere"}, 0.16931, 0.01),
    "covariance": (_anisotropic(), 0.13901, 0.01),
    "untied": ({"target": hd.Product(0.25), "model": "untied"}, 0.2884, 0.03),
    "modes": ({"target": hd.PowerLaw(1, 100), "weight_decay": 0.443}, 0.16583, 0.01),
    "two heads": ({"target": MP(0.2), **HEADS}, 0.012225, 0.03),
}


@pytest.mark.parametrize("case", UNPUBLISHED)
def test_what_nobody_has_published(case):
    """From a separate implementation, written for this project from the equations alone."""
    changes, test_error, tolerance = UNPUBLISHED[case]
    solution = hd.solve(BASE.replace(**changes), modes=3 if case == "modes" else 0)
    assert solution.test_error == pytest.approx(test_error, rel=tolerance)
