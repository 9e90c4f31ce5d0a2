"""The forms in which a caller may give items and outfits."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.features.photos import Photo


class Id(str):
    """An item id that is never taken for the path of a photo."""


@dataclass(frozen=True)
class New:
    """A photo or feature vector, with the name that answers call it by and, if it is known, its category."""

    source: Any
    name: str = ""
    category: str = ""

    @classmethod
    def of(cls, item: Any) -> "New":
        return item if isinstance(item, New) else cls(item, str(item) if isinstance(item, str | Path) else "")


Item = str | int | bytes | Photo | np.ndarray | New  # an id, a photo, or a feature vector
Outfit = Sequence[Item] | str
Known = bool | Sequence[Outfit]  # all known outfits, none, or all known ones and these


def as_list(items: Any) -> list[Any]:
    """One item where several may stand is a list of one, and None is an empty list."""
    if items is None:
        return []
    lone_vector = isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind == "f"
    lone = (
        lone_vector or isinstance(items, str | bytes | io.IOBase | Mapping) or not isinstance(items, Iterable)
    )
    return [items] if lone else list(items)
