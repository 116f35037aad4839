"""Lookup tables for a frozen Transformer's MLPs: `attach` one to a Transformers model, or `collect`
the rows to build one from. Both are thin layers over the C library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import MlpCacheError, WrongModelError

if TYPE_CHECKING:
    from ._attach import Handle, attach
    from .capture import collect

__all__ = ["Handle", "MlpCacheError", "WrongModelError", "attach", "collect"]

_NEED_TORCH = {"attach": "._attach", "Handle": "._attach", "collect": ".capture"}


def __getattr__(name: str) -> Any:
    """The `mlp-cache` command needs no PyTorch, and should not wait for it."""
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_NEED_TORCH[name], __name__), name)
