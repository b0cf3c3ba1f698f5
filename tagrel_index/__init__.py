"""tagrel learns a collection's own image tags from noisy evidence, and answers in SQL.

The names in this module are the public library, and docs/python.md describes them. Every submodule is internal.
"""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so that a command loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
