"""The limit on a list of eigenvalues."""

from hdattention.model.spectra import MAX_EIGENVALUES

__all__ = ["MAX_EIGENVALUES"]
