"""Warnings that read the same on every machine."""

import warnings


def warn(message: str) -> None:
    """Give a RuntimeWarning with no file name, which in a notebook would differ at every run."""
    warnings.warn_explicit(message, RuntimeWarning, filename="hdattention", lineno=0)
