"""A catalogue folder's own questions, one JSON object a line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from data_prep.groups import Groups
from data_prep.questions import Compat, Fitb
from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_OUTFIT_ITEMS


class Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class FitbLine(Line):
    outfit: Annotated[list[str], Field(min_length=1, max_length=MAX_OUTFIT_ITEMS)]
    choices: Annotated[list[str], Field(min_length=2, max_length=MAX_OUTFIT_ITEMS)]
    answer: str


class CompatLine(Line):
    outfit: Annotated[list[str], Field(min_length=2, max_length=MAX_OUTFIT_ITEMS)]
    label: bool


LineT = TypeVar("LineT", bound=Line)


def read_fitb(path: Path, ids: pd.Index) -> Fitb:
    outfits, choices = [], []
    for place, line in _lines(path, FitbLine):
        if line.answer not in line.choices:
            raise InputError(f"{place}: the answer {line.answer!r} is not among the choices. Add it there.")
        outfits.append(_rows(place, line.outfit, ids))
        choices.append(_rows(place, [line.answer, *line.choices], ids))
    return Fitb(Groups.from_lists(outfits), Groups.from_lists(choices))


def read_compat(path: Path, ids: pd.Index) -> Compat:
    lines = list(_lines(path, CompatLine))
    outfits = Groups.from_lists(_rows(place, line.outfit, ids) for place, line in lines)
    return Compat(outfits, np.array([line.label for _, line in lines], bool))


def _lines(path: Path, model: type[LineT]) -> Iterator[tuple[str, LineT]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in the UTF-8 encoding. Save it again as UTF-8.") from None
    if not any(map(str.strip, lines)):
        raise InputError(f"{path} is empty. Fill it, or remove it to have questions generated.")
    for number, text in enumerate(lines, 1):
        place = f"{path}, line {number}"
        try:
            if text.strip():
                yield place, model.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{place}: {' '.join(map(str, first['loc']))} {first['msg']}. "
                f"Each line needs one JSON object with {', '.join(model.model_fields)}."
            ) from None


def _rows(place: str, items: list[str], ids: pd.Index) -> list[int]:
    try:
        return [ids.get_loc(item) for item in dict.fromkeys(items)]
    except KeyError as error:
        raise InputError(
            f"{place}: {error} is not among the items. Add it there, or remove the line."
        ) from None
