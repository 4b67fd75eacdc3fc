"""Warnings that read the same on every machine."""

import warnings


def warn(message: str, category: type[RuntimeWarning] = RuntimeWarning) -> None:
    """Give a warning with no file name, which in a notebook would differ at every run."""
    warnings.warn_explicit(message, category, filename="hdattention", lineno=0)
