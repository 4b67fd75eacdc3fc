"""Theory and training for single-head attention in high dimensions (arXiv:2509.24914)."""

import lazy_loader

from hdattention.jobs import code as _code  # noqa: F401  notes the sources as they are now

# The public names are listed in __init__.pyi, and each is imported at its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
