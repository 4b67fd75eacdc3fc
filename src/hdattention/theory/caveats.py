"""Reasons to doubt a solution. Each function gives a list with one plain sentence, or none."""

from hdattention.support.caveats import Caveat, when

# On 60 points near interpolation, training ended at most 4% under the predicted test error below
# this share, and beyond it up to 26% under. `benchmarks/defaults.py` tries it on 60 others.
JUMP_LIMIT = 0.02
ERROR_LIMIT = 0.01  # as large as training's own gap at d = 100
SAMPLING_LIMIT = 0.03  # twice what four draws usually leave
ROUNDING_LIMIT = 0.05
KURTOSIS_LIMIT = 1.0  # that of six equal modes
# From these three on, training has been seen to miss the theory by a tenth.
CROWDING_LIMIT = 0.25
OVERCORRECTION_LIMIT = 0.5
CURVATURE_LIMIT = 0.02
# Of eight real heads, seven were within 0.11 and met the theory. One at 0.71 was far from it.
SOFTNESS_LIMIT = 0.2


def unstable(replicon: float | None) -> list[Caveat]:
    if replicon is None or replicon < 1:
        return []
    text = (
        f"The replicon is {replicon:.3g}, not below 1, so this fixed point is unstable and need "
        "not describe the minimum that training finds."
    )
    return [Caveat(text, "unstable")]


def jumps(share: float) -> list[Caveat]:
    return when(
        share > JUMP_LIMIT,
        "jumps",
        f"The jump share is {share:.1%}, above {JUMP_LIMIT:.0%}, so there are many local minima. "
        "Training tends to end with a lower test error than this, and a higher train loss.",
    )


def inaccurate(nodes: float, sampling: float, remedy: bool = True) -> list[Caveat]:
    """`remedy` is whether the caller can ask for an accuracy."""
    ending = "; ask for a tighter accuracy to reduce it." if remedy else "."
    of_nodes = f"The quadrature error is about {nodes:.1%}{ending}"
    of_sampling = f"The theory's random matrices leave an error of about {sampling:.1%}."
    return [
        *when(nodes > ERROR_LIMIT, "quadrature", of_nodes),
        *when(sampling > SAMPLING_LIMIT, "sampling", of_sampling),
    ]


def dominant_mode(kurtosis: float, remedy: bool = False) -> list[Caveat]:
    """`remedy` is whether this problem has a theory that keeps strong modes apart."""
    text = (
        f"The target has a dominant mode: its scores have an excess kurtosis of {kurtosis:.3g}, "
        "where the theory takes them to be Gaussian, so expect gaps of a tenth or more."
    )
    if remedy:
        text += " The default, modes='auto', keeps strong modes apart."
    return when(kurtosis > KURTOSIS_LIMIT, "dominant_mode", text)


def shape_of_scores(softness_gap: float) -> list[Caveat]:
    return when(
        abs(softness_gap) > SOFTNESS_LIMIT,
        "tokens",
        "On these tokens the target's scores are far from Gaussian: a small error in them costs "
        f"{1 + softness_gap:.2f} times what the theory takes it to. Expect a gap of that order.",
    )


def overcorrection(fitted: float, kurtosis: float) -> list[Caveat]:
    """With a small `kurtosis` the whole correction is small, and so is any excess of it."""
    return when(
        fitted > OVERCORRECTION_LIMIT and kurtosis > KURTOSIS_LIMIT,
        "overcorrection",
        f"The student fits {fitted:.0%} of the revealed scores, above {OVERCORRECTION_LIMIT:.0%}, "
        "and there keeping modes apart is only approximate, since it gives all samples the same Σ. "
        "On clean labels it overcorrects.",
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
    loss this is its coefficient.
    """
    return when(
        crowding > CROWDING_LIMIT,
        "width",
        f"The crowding at this narrow student's cut is {crowding:.2f}, above {CROWDING_LIMIT}: "
        "many directions compete for its last columns, and the theory tends to overstate the "
        "error.",
    )


def flat_heads(curvature: float | None) -> list[Caveat]:
    """`curvature` is the least eigenvalue of Σ̂ over its largest."""
    if curvature is None or curvature >= CURVATURE_LIMIT:
        return []
    text = (
        f"The least eigenvalue of Σ̂ is only {curvature:.2%} of its largest, so the heads are "
        "barely held apart, and training may not find this solution."
    )
    return [Caveat(text, "curvature")]


def merged_heads(merged: bool) -> list[Caveat]:
    return when(
        merged,
        "curvature",
        "The heads merge under this weight decay, and are taken to be equal. Σ̂ is close to zero "
        "for their differences, so training may split them.",
    )


def growing_lead(growth: float | None) -> list[Caveat]:
    if growth is None or growth < 1:
        return []
    text = (
        f"One iteration multiplies a head's small lead on one target by {growth:.3g}, so "
        "unspecialised heads are unstable here."
    )
    return [Caveat(text, "unstable")]
