"""Lists of item rows, of differing lengths, in two flat arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True, eq=False)
class Groups:
    """Group `g` is `members[offsets[g]:offsets[g + 1]]`. Both arrays are int64."""

    offsets: np.ndarray
    members: np.ndarray

    @classmethod
    def from_sizes(cls, sizes: np.ndarray | Sequence[int], members: np.ndarray) -> "Groups":
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, np.ascontiguousarray(members, np.int64))

    @classmethod
    def from_lists(cls, lists: Iterable[Sequence[int] | np.ndarray]) -> "Groups":
        lists = list(lists)
        return cls.from_sizes([len(group) for group in lists], np.fromiter(chain(*lists), np.int64))

    @classmethod
    def from_owners(cls, owners: np.ndarray, members: np.ndarray | None = None) -> "Groups":
        """Each member in the group that `owners` gives it. By default the members are 0, 1, 2 and so on."""
        sizes = np.bincount(owners)
        order = np.argsort(owners.astype(np.min_scalar_type(len(sizes))), kind="stable")  # by radix, if few
        return cls.from_sizes(sizes, order if members is None else members[order])

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Groups":
        """One group per row."""
        return cls.from_sizes(np.full(len(matrix), matrix.shape[1]), matrix.ravel())

    @classmethod
    def join(cls, *parts: "Groups") -> "Groups":
        """The groups of all parts, one part after another."""
        starts = accumulate((len(part.members) for part in parts), initial=0)
        ends = (start + part.offsets[1:] for start, part in zip(starts, parts, strict=False))
        return cls(np.concatenate([[0], *ends]), np.concatenate([part.members for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, group: int) -> np.ndarray:
        return self.members[self.offsets[group] : self.offsets[group + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[group] for group in range(len(self)))

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owners(self) -> np.ndarray:
        """The group that each member belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, which: np.ndarray | slice) -> "Groups":
        """The groups picked by a slice, a mask or their numbers."""
        starts = self.offsets[:-1][which]
        sizes = self.offsets[1:][which] - starts
        shifts = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        return Groups.from_sizes(sizes, self.members[np.arange(len(shifts)) + shifts])

    def keep(self, mask: np.ndarray) -> "Groups":
        """The same groups with only the members that `mask` marks."""
        return Groups.from_sizes(np.bincount(self.owners[mask], minlength=len(self)), self.members[mask])

    def extended(self, count: int, owners: np.ndarray, members: np.ndarray) -> "Groups":
        """As `count` groups, with each of a few more members at the end of the one that `owners` gives it."""
        offsets, order = (
            np.pad(self.offsets, (0, count - len(self)), "edge"),
            np.argsort(owners, kind="stable"),
        )
        if not len(members):
            return Groups(offsets, self.members)
        *before, rest = np.split(self.members, offsets[owners[order] + 1])  # np.insert takes several passes
        parts = chain.from_iterable(zip(before, members[order, None], strict=True))
        offsets += np.arange(len(order) + 1).repeat(np.diff(owners[order] + 1, prepend=0, append=count + 1))
        return Groups(offsets, np.concatenate([*parts, rest]))

    def with_members(self, members: np.ndarray) -> "Groups":
        return Groups(self.offsets, np.ascontiguousarray(members, np.int64))

    def sorted(self) -> "Groups":
        return self.with_members(self.members[np.lexsort((self.members, self.owners))])

    def distinct(self) -> "Groups":
        """Sorted, and with no member twice in a group."""
        groups, is_first = self.sorted(), np.ones(len(self.members), bool)
        is_first[1:] = (np.diff(groups.members) != 0) | (np.diff(groups.owners) != 0)
        return groups.keep(is_first)

    def sample(self, most: int | np.ndarray, rng: np.random.Generator) -> "Groups":
        """At most `most` members of each group, drawn without replacement."""
        order = np.argsort(self.owners + rng.random(len(self.members)))
        place = order - self.offsets[self.owners]
        return self.keep(place < np.broadcast_to(most, len(self))[self.owners])

    def leave_one_out(self) -> "Groups":
        """For each member, in order, the rest of its group."""
        whole = self.take(self.owners)
        own_place = np.arange(len(self.members)) - self.offsets[self.owners]
        mask = np.ones(len(whole.members), bool)
        mask[whole.offsets[:-1] + own_place] = False
        return whole.keep(mask)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The total of one value per member, for each group."""
        return np.bincount(self.owners, values, len(self))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.sum(values) / np.maximum(self.sizes, 1)

    def incidence(self, items: int) -> sp.csr_array:
        """A groups × items matrix with a one for each member."""
        ones = np.ones(len(self.members), np.float32)
        return sp.csr_array((ones, self.members, self.offsets), shape=(len(self), items), copy=True)
