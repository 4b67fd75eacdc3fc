"""Reasons to doubt a solution. Each function gives one plain sentence, or none."""

from hdattention.model.problem import Problem
from hdattention.support.caveats import Caveat, when

JUMP_LIMIT = 0.01
ERROR_LIMIT = 0.01
SAMPLING_LIMIT = 0.03
ROUNDING_LIMIT = 0.05
KURTOSIS_LIMIT = 1.0
CROWDING_LIMIT = 0.25
OVERCORRECTION_LIMIT = 0.5
CURVATURE_LIMIT = 0.02


def unstable(replicon: float | None) -> list[Caveat]:
    return when(
        replicon is not None and replicon >= 1,
        "unstable",
        f"The replicon is {replicon or 0:.3g}, not below 1, so this fixed point is unstable and "
        "need not describe the global minimum.",
    )


def jumps(share: float) -> list[Caveat]:
    return when(
        share > JUMP_LIMIT,
        "jumps",
        f"The jump share is {share:.1%}, above {JUMP_LIMIT:.0%}, so the prediction is only "
        "approximate and training may find many local minima.",
    )


def inaccurate(nodes: float, sampling: float, remedy: bool = True) -> list[Caveat]:
    return when(
        nodes > ERROR_LIMIT,
        "quadrature",
        f"The quadrature error is about {nodes:.1%}"
        + ("; ask for a tighter accuracy to reduce it." if remedy else "."),
    ) + when(
        sampling > SAMPLING_LIMIT,
        "sampling",
        f"The theory's random matrices leave an error of about {sampling:.1%}.",
    )


def dominant_mode(kurtosis: float, remedy: bool = True) -> list[Caveat]:
    advice = " For a tied student on white Gaussian tokens, modes=K keeps K strong modes apart."
    return when(
        kurtosis > KURTOSIS_LIMIT,
        "dominant_mode",
        f"The target has a dominant mode: its scores have an excess kurtosis of {kurtosis:.3g}, "
        "where the theory takes them to be Gaussian, so expect gaps of a tenth or more."
        + advice
        * remedy,
    )


def overcorrection(fitted: float) -> list[Caveat]:
    return when(
        fitted > OVERCORRECTION_LIMIT,
        "overcorrection",
        f"The student fits {fitted:.0%} of the revealed scores, above {OVERCORRECTION_LIMIT:.0%}, "
        "and there keeping modes apart tends to overcorrect: it gives all samples the same Σ.",
    )


def rounded(error: float, side: int) -> list[Caveat]:
    return when(
        error > ROUNDING_LIMIT,
        "sampling",
        f"The theory's matrices have side {side}, and whole columns change the width, or the "
        f"target's rank or strong modes, by {error:.0%}.",
    )


def crowded_cut(crowding: float) -> list[Caveat]:
    """For a narrow student: (its spectrum's gap × the density just above that)²/ᾱ.

    Eigenvalues that swap across the cut make the replicon diverge as a logarithm. Under the linear
    loss this is its coefficient. The limit is set from training runs.
    """
    return when(
        crowding > CROWDING_LIMIT,
        "width",
        f"The crowding at this narrow student's cut is {crowding:.2f}, above {CROWDING_LIMIT}: "
        "many directions compete for its last columns, and the theory tends to overstate the "
        "error.",
    )


def heads(curvature: float | None, equal: bool) -> list[Caveat]:
    """`curvature` is the least eigenvalue of Σ̂ over its largest."""
    return [
        *when(
            curvature is not None and curvature < CURVATURE_LIMIT,
            "curvature",
            f"The least eigenvalue of Σ̂ is only {curvature or 0:.2%} of its largest, so the heads "
            "are barely held apart, and training may not find this solution.",
        ),
        *when(
            equal,
            "curvature",
            "The heads share one target, or merge under this weight decay, and are taken to be "
            "equal. Σ̂ is close to zero for their differences, so training may split them.",
        ),
    ]


def growing_lead(growth: float) -> list[Caveat]:
    return when(
        growth >= 1,
        "unstable",
        f"One iteration multiplies a head's small lead on one target by {growth:.3g}, so "
        "unspecialised heads are unstable here.",
    )


def tokens(problem: Problem, uneven_diagonal: float) -> list[Caveat]:
    """What the covariance and the spread of length leave out about a law of tokens."""
    law = problem.token_law
    return [
        *(Caveat(text, "tokens") for text in law.doubts(problem.alpha, problem.tokens)),
        *when(
            law.law in ("rademacher", "student") and abs(law.spread) / 2 * uneven_diagonal > 0.1,
            "tokens",
            "The whitened target has an uneven diagonal, which tokens with independent "
            "non-Gaussian entries notice and the theory does not.",
        ),
    ]
