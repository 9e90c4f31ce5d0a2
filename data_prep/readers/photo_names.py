"""Which files in images/, or which addresses, are each item's photos."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

import pandas as pd

from data_prep.catalog import is_address
from data_prep.cells import Source, refuse_rows
from data_prep.features.photos import SUFFIXES
from data_prep.runtime.errors import InputError, some

BEFORE_ADDRESS = re.compile(r"\s*[;|,\s]\s*(?=https?://)", re.IGNORECASE)
NUMBERED = re.compile(r"(_\d{1,3}| \(\d+\))$")  # as in ID_1.jpg
OUTSIDE = r"(?:^|\|)(?:/|\.\.(?:/|$)|[A-Za-z]:)"


class PhotoFolder:
    """With `searches`, a missing photo is looked for under other spellings and in sub-folders."""

    def __init__(self, folder: Path, searches: bool = True) -> None:
        self.folder, self.searches = folder, searches and folder.is_dir()
        self.files = {file.name for file in folder.iterdir()} if folder.is_dir() else set()

    def names(self, source: Source, table: pd.DataFrame) -> pd.Series:
        """Each row's photos, joined by |: those that it names, or else those that are named after its id."""
        names = table["image"].map(self._tidy) if "image" in table else pd.Series("", table.index, "str")
        if "image" in table:
            refuse_rows(
                source,
                table["image"],
                names.str.contains(OUTSIDE),
                f"is outside {self.folder}. Move the photo there",
            )
            names = names.map(lambda cell: "|".join(map(self._found, cell.split("|"))))
        unnamed = table["item_id"][names == ""]
        return names.mask(names == "", self._named_after(unnamed, table["item_id"])).astype("str")

    def _tidy(self, cell: str) -> str:
        if cell in self.files:
            return cell
        if is_address(cell):
            return "|".join(
                address.replace("|", "%7C") for address in BEFORE_ADDRESS.split(cell.rstrip(";|"))
            )
        names = filter(None, (name.strip().replace("\\", "/") for name in cell.replace(";", "|").split("|")))
        prefix = f"{self.folder.name}/"
        return "|".join(n if is_address(n) else posixpath.normpath(n).removeprefix(prefix) for n in names)

    def _found(self, name: str) -> str:
        if (
            not (name and self.searches)
            or name in self.files
            or is_address(name)
            or (self.folder / name).is_file()
        ):
            return name
        found = self._by_name.get(_key(name), [name])
        if len(found) > 1:
            raise InputError(
                f"The photo {name} could be any of {some(found)} in {self.folder}. Give its path."
            )
        return found[0]

    def _named_after(self, ids: pd.Series, all_ids: pd.Series) -> pd.Series:
        exact = {Path(name).stem: name for name in sorted(self.files) if _is_photo(name)} if len(ids) else {}
        names = ids.map(exact).astype("str").fillna("")
        if not self.searches or (names != "").all():
            return names
        keys, own, further = set(map(_key, all_ids)), defaultdict(list), defaultdict(list)
        for path in self._photos:
            stem = _key(path.stem)
            if stem in keys and _key(path.parent.name) not in keys:
                own[stem].append(str(path))
            else:
                numbered, parent = NUMBERED.sub("", stem), _key(path.parent.name)
                further[parent if parent in keys else numbered].append(str(path))
        found = further | own
        return names.mask(names == "", ids.map(lambda item: "|".join(found.get(_key(item), ()))))

    @cached_property
    def _photos(self) -> list[PurePosixPath]:
        paths = (PurePosixPath(path.relative_to(self.folder)) for path in sorted(self.folder.rglob("*")))
        return [path for path in paths if _is_photo(path.name) and not any(p[0] == "." for p in path.parts)]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_file, by_path = defaultdict(list), defaultdict(list)
        for path in self._photos:
            by_file[_key(path.name)].append(str(path))
            by_path[_key(str(path))].append(str(path))
        return by_file | by_path


def _is_photo(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _key(name: str) -> str:
    """The same on every file system."""
    return unicodedata.normalize("NFC", name).casefold()
