"""What the theory leaves out when it knows tokens only by their covariance and spread of length.

It takes a token's score with itself, uᵀ S0 u/√d, to have the variance 2 Q0 + k τ0². That is so if
the target's eigenvectors bear no relation to the tokens. Entries of ±1 under a diagonal target are
the opposite case: their score does not vary at all.
"""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.targets import Matrix
from hdattention.model.tokens import Tokens
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, when
from hdattention.theory.convolution.placement import placed

_MISS_LIMIT = 0.1  # of 2 Q0
_ROWS = 20_000  # that are looked at: they give a variance to about 1%
_STANDARD_ERRORS = 3  # by which they must miss beyond the limit
_INDEPENDENT_ENTRIES = ("rademacher", "student")


def of_tokens(problem: Problem) -> list[Caveat]:
    law = problem.token_law
    found = [Caveat(text, "tokens") for text in law.doubts(problem.alpha, problem.tokens)]
    return found + when(
        _variance_miss(problem) > _MISS_LIMIT,
        "tokens",
        "The whitened target has an uneven diagonal, in a basis in which the tokens' entries are "
        "not Gaussian. The tokens notice that, and the theory does not.",
    )


def _variance_miss(problem: Problem) -> float:
    """How far the variance of a token's score with itself is from the theory's, over 2 Q0."""
    law, d = problem.token_law, problem.d
    is_rotated_at_random = law.covariance is None and not isinstance(problem.target, Matrix)
    has_basis = law.rows is not None or law.law in _INDEPENDENT_ENTRIES
    if not law.is_separable:  # that theory's variance is another
        return 0.0
    if d is None or is_rotated_at_random or not has_basis:
        return 0.0
    S0 = placed(problem.target, d, np.random.default_rng(0))
    white = law.whitened(S0)
    Q0 = np.vdot(white, white) / d
    if law.rows is None:  # each entry adds k S_ii² to the variance, and the theory has k τ0²
        return abs(law.spread) * white.diagonal().var() / (2 * Q0)
    return _measured_miss(law, law.rows, S0) / (2 * Q0)


def _measured_miss(law: Tokens, rows: Array, S0: Array) -> float:
    """The same from the rows themselves, in whatever basis their entries are special."""
    d, white = len(S0), law.whitened(S0 + S0.T) / 2
    expected = 2 * np.vdot(white, white) / d + law.spread * (np.trace(white) / d) ** 2
    x = rows[np.random.default_rng(0).permutation(len(rows))[:_ROWS]]
    scores = np.einsum("ni,ni->n", x @ S0, x) / np.sqrt(d)
    squares = (scores - scores.mean()) ** 2
    return abs(squares.mean() - expected) - _STANDARD_ERRORS * squares.std() / np.sqrt(len(x))
