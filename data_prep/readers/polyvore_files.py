"""What the two Polyvore data sets share: outfits in JSON, and questions that name `<set_id>_<index>`."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Generic, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from data_prep.catalog import SPLITS, Catalog
from data_prep.groups import Groups
from data_prep.outfits import with_groups
from data_prep.questions import Compat, Fitb
from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS

Id = Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]  # it becomes part of a photo's path
Slots = Annotated[list[str], Field(min_length=1, max_length=MAX_OUTFIT_ITEMS)]


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class Entry(Record):
    """An item at its place in an outfit."""

    index: int

    @property
    def product(self) -> str:
        raise NotImplementedError


EntryT = TypeVar("EntryT", bound=Entry)
T = TypeVar("T")


class Outfit(Record, Generic[EntryT]):
    set_id: Id
    items: list[EntryT]


class Question(Record):
    question: Slots
    answers: Slots
    blank_position: int


def read_json(path: Path, shape: type[T]) -> T:
    try:
        return TypeAdapter(shape).validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        place = f", at {'/'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise InputError(f"{path}{place}: {first['msg']}. Use the published file, in UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in the UTF-8 encoding. Use the published file.") from None


def with_outfits(
    catalog: Catalog,
    outfits: Mapping[str, Sequence[Outfit[EntryT]]],
    published_sizes: Sequence[int],
    source: Path,
) -> Catalog:
    """The catalog with the outfits of train, valid and test. A partial copy is marked as a stand-in."""
    every = [outfit for part in outfits.values() for outfit in part]
    members = catalog.ids.get_indexer([entry.product for outfit in every for entry in outfit.items])
    sizes = [len(part) for part in outfits.values()]
    if sizes != list(published_sizes):
        catalog = replace(catalog, origin="stand-in").noting(
            f"This copy has {_slashed(sizes)} outfits, not the published {_slashed(published_sizes)}, "
            "so results are marked as stand-in."
        )
    return with_groups(
        catalog,
        Groups.from_sizes([len(outfit.items) for outfit in every], members),
        pd.Index([outfit.set_id for outfit in every], dtype="str"),
        source,
        splits=np.repeat([SPLITS.index(split) for split in outfits], sizes),
        published=True,
    )


def _slashed(counts: Sequence[int]) -> str:
    return " / ".join(f"{count:,}" for count in counts)


def slot_rows(outfits: Sequence[Outfit[EntryT]], ids: pd.Index) -> dict[str, int]:
    """Each `<set_id>_<index>` to its item's row."""
    products = {f"{each.set_id}_{entry.index}": entry.product for each in outfits for entry in each.items}
    return dict(zip(products, ids.get_indexer(list(products.values())).tolist(), strict=True))


def with_fitb(
    catalog: Catalog, split: str, path: Path, slots: Mapping[str, int], right: Callable[[Question], str]
) -> Catalog:
    """The catalog with the questions of `path`. `right` names a question's right answer."""
    questions = read_json(path, list[Question])
    resolved = [
        (_rows(each.question, slots), _rows([right(each), *each.answers], slots))
        for each in questions
        if right(each) in each.answers
    ]
    usable = [(outfit, choices) for outfit, choices in resolved if outfit and len(choices) > 1]
    if usable:
        fitb = Fitb(*map(Groups.from_lists, zip(*usable, strict=True)))
        catalog = replace(catalog, fitb={**catalog.fitb, split: fitb})
    return _noting_dropped(catalog, path, len(usable), len(questions))


def with_compat(catalog: Catalog, split: str, path: Path, slots: Mapping[str, int]) -> Catalog:
    lines = {number: words for number, line in enumerate(read_lines(path), 1) if (words := line.split())}
    for number, (label, *names) in lines.items():
        if label not in ("0", "1") or not 0 < len(names) <= MAX_OUTFIT_ITEMS:
            raise InputError(
                f"{path}, line {number} should be 0 or 1, then up to {MAX_OUTFIT_ITEMS} items as "
                "<set_id>_<index>. Use the published file."
            )
    usable = [
        (rows, label == "1") for label, *names in lines.values() if len(rows := _rows(names, slots)) > 1
    ]
    if len({label for _, label in usable}) < 2:  # an AUC needs both real and made-up outfits
        return _noting_dropped(catalog, path, 0, len(lines))
    outfits, labels = zip(*usable, strict=True)
    compat = {**catalog.compat, split: Compat(Groups.from_lists(outfits), np.array(labels))}
    return _noting_dropped(replace(catalog, compat=compat), path, len(usable), len(lines))


def _rows(names: Sequence[str], slots: Mapping[str, int]) -> list[int]:
    """The distinct items that `names` stand for, in order; none if one of them is unknown."""
    return list(dict.fromkeys(slots[name] for name in names)) if all(n in slots for n in names) else []


def _noting_dropped(catalog: Catalog, path: Path, kept: int, listed: int) -> Catalog:
    if not kept:
        return replace(catalog, origin="stand-in").noting(
            f"The {listed:,} questions in {path.name} cannot be used with this copy's outfits. "
            "Generated ones take their place, so results are marked as stand-in."
        )
    if kept < listed:
        return catalog.noting(
            f"{listed - kept:,} of {listed:,} questions in {path.name} do not resolve to items of "
            "their split and were left out."
        )
    return catalog
