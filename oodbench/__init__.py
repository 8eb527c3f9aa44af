"""oodbench's public API, which `__init__.pyi` lists. Names load on first use, so importing it does not import torch."""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
