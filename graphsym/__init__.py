"""Whitened swap-invariant pair features and collision-free spherical embeddings.

Public names are listed in `__init__.pyi` and imported on first use, which keeps start-up short.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
