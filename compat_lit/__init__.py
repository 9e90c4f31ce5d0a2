"""Learn which products go together from their photos and from known outfits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from data_prep.runtime.errors import InputError

if TYPE_CHECKING:
    from compat_lit.style.metric.estimator import StyleMetric
    from compat_lit.stylist import Stylist

__all__ = ["InputError", "StyleMetric", "Stylist"]
_LAZY = {"StyleMetric": "compat_lit.style.metric.estimator", "Stylist": "compat_lit.stylist"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import compat_lit` and `--help` do not wait for torch."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
