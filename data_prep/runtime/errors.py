"""The error that users can act on, and helpers to word it."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """Bad input. The message names the file, the place and the remedy."""


def some(values: Collection[object], most: int = 5) -> str:
    """The first few values, and how many more there are."""
    shown = ", ".join(str(value)[:200] for value in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def unknown(kind: str, value: str, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest ones that do."""
    value = value[:200]
    by_folded = {name.casefold(): name for name in known}
    folded = value.casefold()
    # difflib is slow, so in a large catalogue it sees only the names that share an end.
    near = [n for n in by_folded if len(by_folded) < 5000 or n[:3] == folded[:3] or n[-3:] == folded[-3:]]
    matches = [by_folded[name] for name in get_close_matches(folded, near[:20_000], cutoff=0.5)]
    hint = f"Nearest: {some(matches)}." if matches else f"Known: {some(by_folded.values()) or 'none'}."
    return InputError(f"Unknown {kind} {value!r}. {hint}")
