"""The six equations of state evolution, in the book's symbols.

The chapter "Exact learning curves" derives them, and each stands here under its label there. Three
say what the samples do to the matrix, (m, q, Σ) → (m̂, q̂, Σ̂), and three what the matrix then does to
a sample, (m̂, q̂, Σ̂) → (m, q, Σ). The solver in `exact/` calls these functions, and looks for the
numbers that go round unchanged.

A sample has k scores. The mean E over samples is a sum over N fixed nodes with `weights`, so g, z0
and ζ are (k, N) arrays. The hats come back as one term for each score, for the caller to add up.
"""

import math

import numpy as np

from hdattention.support.arrays import Array

# ---- erm_asymptotics-proximal: one sample ----


def z(z0: Array, zeta: Array, slope: float | Array, deviation: float | Array) -> Array:
    """z = (m/Q) z0 + σ ζ with σ² = q − m²/Q: the scores of a sample that was left out.

    With ζ standard Gaussian, (z0, z) then has the covariance [[Q, m], [m, q]]. The solver carries
    `slope` = m/Q and `deviation` = σ, since q − m²/Q loses its digits when the error is tiny.
    """
    return slope * z0 + deviation * zeta


def g(shift: Array, sigma: float) -> Array:
    """g = (h* − z)/Σ, the force with which a sample pulls.

    `shift` is h* − z for h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), as `channel/proximal.py` finds it.
    """
    return shift / sigma


# ---- erm_asymptotics-channel: all the samples ----


def q_hat(alpha: float, g: Array, weights: Array) -> Array:
    """q̂ = 2α E ‖g‖²."""
    return 2 * alpha * (g * g) @ weights


def sigma_hat(alpha: float, g: Array, zeta: Array, deviation: Array, weights: Array) -> Array:
    """Σ̂ = −2α E g·(Q z − m z0)/(Qq − m²).

    Since Q z − m z0 = Q σ ζ and Qq − m² = Q σ², this is Σ̂ = −2α E g·ζ/σ, in which nothing cancels.
    """
    return -2 * alpha * ((g * zeta) @ weights) / deviation


def m_hat(
    alpha: float, g: Array, z0: Array, Q: Array, slope: Array, sigma_hat: Array, weights: Array
) -> Array:
    """m̂ = 2α E g·(q z0 − m z)/(Qq − m²).

    Since q z0 − m z = σ² z0 − m σ ζ and Qq − m² = Q σ², this is m̂ = 2α E g·z0/Q + (m/Q) Σ̂.
    """
    return 2 * alpha * ((g * z0) @ weights) / Q + slope * sigma_hat


# ---- erm_asymptotics-map: the matrix is Ŝ = η ReLU(S0 + δZ − ε) ----


def delta(q_hat: float, m_hat: float) -> float:
    """The blur, δ = √q̂/m̂."""
    return math.sqrt(q_hat) / m_hat


def epsilon(penalty: float, m_hat: float) -> float:
    """The cut, ε = 2λ̃/m̂, where `penalty` is λ̃ = λ√κ."""
    return 2 * penalty / m_hat


def eta(m_hat: float, sigma_hat: float) -> float:
    """The scale, η = m̂/Σ̂."""
    return m_hat / sigma_hat


# ---- erm_asymptotics-prior: closing the loop ----
# I, J and K are integrals over the eigenvalues of S0 + δZ; `convolution/integrals.py` has them.


def q(eta: float, J: float) -> float:
    """q = η² J."""
    return eta**2 * J


def m(eta: float, delta: float, epsilon: float, I: float, J: float, K: float) -> float:
    """m = η (J − δ² K + ε I)."""
    return eta * (J - delta**2 * K + epsilon * I)


def sigma(K: float, sigma_hat: float) -> float:
    """Σ = K/Σ̂."""
    return K / sigma_hat


# ---- At a solution ----


def test_error(losses: Array, weights: Array) -> float:
    """The test error, E ℓ(z), from the loss ℓ(z) at each node."""
    return float(np.dot(losses, weights))


def train_loss(alpha: float, fit: float, penalty: float, trace: float) -> float:
    """The train loss, α E ℓ(h*) + λ̃ η I, where `fit` is E ℓ(h*) and `trace` is Tr Ŝ/d = η I."""
    return alpha * fit + penalty * trace
