"""The rules as people read and write them: rules.yaml."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, ValidationError

from data_prep.catalog import RULES_FILE
from data_prep.runtime.errors import InputError, unknown
from data_prep.runtime.files import atomic, fingerprint

LEAST_EXPOSURE = 0.01
HEADER = (
    f"# The rules of this run. To change a part, put it in a {RULES_FILE} beside items.csv, and run update.\n"
)
CHECKSUM = "# checksum "
NOTHING = ("", "null", "~", None)


def _as_names(value: Any) -> Any:
    return [] if value in NOTHING else [value] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_as_names)]
OrEmpty = BeforeValidator(lambda value: {} if value in NOTHING else value)
OrNone = BeforeValidator(lambda value: None if value in NOTHING else value)


class Rules(BaseModel, extra="forbid", use_attribute_docstrings=True):
    slots: Annotated[dict[str, Names], OrEmpty] = {}
    """Categories that stand in for one another. Any other category is a slot under its own name."""
    limits: Annotated[dict[str, PositiveInt], OrEmpty] = {}
    """The most items that a slot takes, where that is not one."""
    never_together: Annotated[dict[str, Names], OrEmpty] = {}
    """Slots that exclude each other, both ways."""
    whole_looks: Annotated[list[list[str]], BeforeValidator(_as_names)] = []
    """A whole look fills all the slots of one of these sets."""
    keep_to: Names = []
    """Attributes that a look never mixes. Empty, unisex and all go with every value."""
    prefer: Names = []
    """Attributes that a look mixes only if too little would be left."""
    exposure: Annotated[Annotated[float, Field(ge=LEAST_EXPOSURE, le=1)] | None, OrNone] = None
    """The largest share of product pages on which one item is suggested, such as 0.05."""

    @classmethod
    def parse(cls, given: Mapping[str, Any], source: str) -> "Rules":
        require_known(source, "rule", map(str, given), cls.model_fields)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            meaning = cls.model_fields[str(problem["loc"][0])].description
            raise InputError(f"{source}, {place}: {problem['msg']}. {meaning}") from None

    @property
    def named_slots(self) -> list[str]:
        """Those that the rules other than `slots` speak of."""
        excluded = self.never_together
        return [*self.limits, *excluded, *chain(*excluded.values()), *chain(*self.whole_looks)]

    def text(self) -> str:
        parts = []
        for name, value in self.model_dump().items():
            is_flat = not isinstance(value, dict | list)
            part = yaml.safe_dump(
                {name: value},
                default_flow_style=False if is_flat else None,
                sort_keys=False,
                allow_unicode=True,
                width=110,
            )
            parts.append(f"# {Rules.model_fields[name].description}\n{part}")
        return "\n".join(parts)

    def write(self, folder: Path) -> None:
        """A copy to read. One that someone has edited stays as it is."""
        if not is_edited(folder):
            text = f"{HEADER}\n{self.text()}\n"
            with atomic(folder / RULES_FILE) as draft:
                draft.write_text(f"{text}{CHECKSUM}{fingerprint(text)}\n", "utf-8")


def require_known(source: str, kind: str, names: Iterable[str], known: Mapping[str, Any] | list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{source}: {unknown(kind, name, known)}")


def is_edited(folder: Path) -> bool:
    """Whether the run's copy of its rules is not as it was written."""
    if not (path := folder / RULES_FILE).exists():
        return False
    text, _, checksum = path.read_text("utf-8", "replace").rpartition(CHECKSUM)
    return checksum.strip() != fingerprint(text)


def edit_notes(folder: Path) -> list[str]:
    note = f"{folder / RULES_FILE} was edited, to no effect. Move it beside items.csv, and run update."
    return [note] if is_edited(folder) else []
