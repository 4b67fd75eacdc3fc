"""How far a search has come, though nobody knows how many fits or steps it will take."""

from collections.abc import Generator, Iterator
from typing import TypeVar

from hdattention.jobs.progress import Advance

Step = TypeVar("Step")

_HALF_WAY = 60  # steps, after which a fit counts as half done
_ALWAYS_AHEAD = 3  # fits; so the bar slows down if there are more than expected, but never stops


class Pace:
    """Moves a bar whose total is 1.

    Args:
        rounds: how many searches there will be, each about as long as the others.
    """

    def __init__(self, advance: Advance, rounds: int = 1) -> None:
        self.advance = advance
        self._rounds, self._fits = rounds, 0  # that are still to come
        self._left = 1.0

    def begin(self, fits: int) -> None:
        """Start a search that usually takes this many fits."""
        self._fits = fits * max(self._rounds, 1)
        self._rounds -= 1

    def add(self, fits: int) -> None:
        self._fits = max(self._fits, 0) + fits

    def along(self, steps: Iterator[Step]) -> Generator[Step, None, None]:
        """The steps of one fit, which move the bar through that fit's share of what is left."""
        remainder = self._left / max(self._fits, _ALWAYS_AHEAD)
        self._left -= remainder
        self._fits -= 1
        try:
            for count, step in enumerate(steps):
                part = remainder / (_HALF_WAY + count + 1)
                self.advance(part)
                remainder -= part
                yield step
        finally:
            self.advance(remainder)
