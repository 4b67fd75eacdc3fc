"""The scores that each sample would have had if it had been left out, from one more fit.

In the theory a sample pulls its own scores from their left-out value z to H = z + Σ A g, where
g = −∇ℓ(H) and A g = K g K, with K the Gram matrix of its whitened tokens. Only Σ is unknown.

To measure it, fit again with each sample's loss weighted by 1 + t s, for a random sign s. Then
δH = δz + Σ A δg, with the weight counted in g. A sample's z does not know its own sign, so

    Σ = Σ_i s_i ⟨g_i, δH_i⟩ / Σ_i s_i ⟨g_i, A_i δg_i⟩

This needs no Hessian, and costs T³ for each sample besides the fit.
"""

import copy
from typing import NamedTuple

import numpy as np

from hdattention.fitting.fitter import Fitter, Minimum
from hdattention.optimise.iterate import norm
from hdattention.optimise.lbfgs import Memory
from hdattention.support.arrays import Array

_TILT = 0.3  # t. A smaller one needs a more exact refit, and a larger one is less linear

# The refit's tolerance is looser than the fit's, since Σ is a ratio of sums that settle together.
_LOOSER = 10
_LOOSEST = 0.1
_FALL = 0.3  # of the refit's first residual
_FIRST_SHARE = 0.5  # of that tolerance, until a leverage has been measured


class LeftOut(NamedTuple):
    """Each sample's loss at its left-out scores, and how far to trust those.

    Attributes:
        leverage: the share of a change in a sample's labels that its own fit would follow.
        doubt: the standard error that the random signs give the mean of `losses`.
        at_rest: whether the refit came to rest.
    """

    losses: Array
    leverage: float
    doubt: float
    at_rest: bool
    passes: int


class Tilter:
    """Refits with the same signs at one weight decay after another."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter = fitter
        self._signs = np.where(fitter.rng.permutation(fitter.given.samples.n) % 2, 1, -1)
        self._weights = 1 + _TILT * self._signs
        # What one weight decay hands on to the next.
        self._response = np.zeros(fitter.start.shape)  # of V to the signs
        self._share = _FIRST_SHARE

    def left_out(self, weight_decay: float, fitted: Minimum, memory: Memory) -> LeftOut:
        """Leave each sample out of a fit, whose L-BFGS ended with this memory.

        A refit that stops early gives too small a Σ, the more so the larger the leverage. So it
        gets only the share (1 − leverage)³ of its tolerance, and goes on if the leverage that it
        finds asks for much less. Under a large weight decay its start can meet that already, so
        the residual must also fall.
        """
        fitter, memory = self._fitter, copy.deepcopy(memory)
        tilted = fitter.objective(weight_decay, self._weights)
        loosest = min(_LOOSER * fitter.options.tol, _LOOSEST)
        while True:
            share, start = self._share, tilted(fitted.V + self._response)
            tol, residual = share * loosest, tilted.certificate.residual(start)
            if residual > 0:
                tol = min(tol, max(_FALL * residual, fitter.options.tol / _LOOSER))
            moved = fitter.minimise(tilted, start, memory, tol)
            self._response = moved.V - fitted.V
            found = self.compare(fitted, moved)
            # At the least share the refit is as exact as the fit, and costs no more.
            self._share = max((1 - found.leverage) ** 3, 1 / _LOOSER)
            if self._share > share / 2 or not found.at_rest:
                return found

    def compare(self, fitted: Minimum, moved: Minimum) -> LeftOut:
        """Measure Σ from the fit and the refit, and take each sample's own pull off its scores."""
        given, K = self._fitter.given, self._fitter.geometry.K
        loss, H = given.loss(), fitted.logits
        (g,) = -loss.terms(H)[1]  # there is one head
        (g_moved,) = -loss.terms(moved.logits)[1] * self._weights
        Ag = np.moveaxis(K @ np.moveaxis(g, -1, 0) @ K, 0, -1)
        if self._fitter.student.symmetric:
            Ag = (Ag + Ag.swapaxes(0, 1)) / 2
        # Each sample's term in the numerator of Σ, and in its denominator.
        response = self._signs * np.sum(g * (moved.logits - H)[0], axis=(0, 1))
        force = self._signs * np.sum(Ag * (g_moved - g), axis=(0, 1))

        unmoved = LeftOut(given.losses(H), 0.0, 0.0, moved.at_rest, moved.passes)
        if not response.any():  # as at S = 0
            return unmoved
        if not force.sum() > 0:  # the fit follows every label, and Σ is infinite
            return unmoved._replace(losses=unmoved.losses * np.nan, leverage=1.0, doubt=np.nan)
        sigma = response.sum() / force.sum()
        spread = np.sqrt(2) * norm(response - sigma * force) / force.sum()  # each pair comes twice
        sigma = max(sigma, spread)  # if it is lost in its noise, it must not pass for zero
        losses = given.losses(H - sigma * Ag)
        doubt = np.mean(given.losses(H - (sigma + spread) * Ag) - losses)
        leverage = max(1 - force.sum() / (_TILT * np.vdot(g, Ag)), 0)
        return unmoved._replace(losses=losses, leverage=float(leverage), doubt=float(doubt))
