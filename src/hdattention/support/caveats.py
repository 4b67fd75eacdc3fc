"""Reasons to doubt a result, and the warning that makes them heard."""


class CaveatWarning(RuntimeWarning):
    """The category of every caveat that is raised as a warning. The result keeps its `caveats`."""


class Caveat(str):
    """A sentence that says why to doubt a solution, and its `kind`.

    The kinds are "jumps", "unstable", "quadrature", "sampling", "dominant_mode", "overcorrection",
    "width", "tokens" and "curvature".
    """

    kind: str

    def __new__(cls, text: str, kind: str = "") -> "Caveat":
        caveat = super().__new__(cls, text)
        caveat.kind = kind
        return caveat


def columns(caveats: tuple[Caveat, ...] | list[Caveat]) -> dict[str, str]:
    """The two columns that a table has for them."""
    kinds = dict.fromkeys(caveat.kind for caveat in caveats)
    return {"caveats": " ".join(caveats), "caveat_kinds": " ".join(kinds)}


def when(condition: bool, kind: str, text: str) -> list[Caveat]:
    """A list of this one caveat if `condition` holds, and otherwise an empty one."""
    return [Caveat(text, kind)] if condition else []
