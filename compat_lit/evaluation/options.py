"""The types of the evaluation settings, apart from the code so that a typo is caught before torch loads."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

MOST_K = 1000

one_or_more = BeforeValidator(
    lambda value: value if isinstance(value, list) else [] if value is None else [value]
)
K = Annotated[int, Field(ge=0, le=MOST_K)] | Literal["all"]
Ks = Annotated[list[K], one_or_more]
Protocols = Annotated[list[Literal["heldout", "paper"]], one_or_more, Field(min_length=1)]
Cutoffs = Annotated[list[Annotated[int, Field(ge=1, le=MOST_K)]], one_or_more, Field(min_length=1)]
Split = Literal["valid", "test"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
