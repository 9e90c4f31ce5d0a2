"""What the ranker reads of an item: its visual vector, its tags and its visual neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import nn

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs, Scaler
from compat_lit.models.ranker.knn import NO_NEIGHBOUR, nearest
from compat_lit.models.ranker.tags import Tags, value_keys
from compat_lit.models.ranker.visual import VisualVectors
from compat_lit.models.rows import take_rows
from data_prep.catalog import Catalog
from data_prep.matrix import with_more_rows

SHARPNESS = 4  # in a vote, a neighbour at cosine c counts exp(SHARPNESS · (c − 1)) as much as the item itself
# Each is (items, neighbours).
KNN_TYPES = {"knn_index": np.int32, "knn_weight": np.float32, "resemblance": np.float32}


class ItemFeaturizer(nn.Module):
    """With `worn_neighbours`, only items of known outfits are neighbours, however few those are."""

    def __init__(
        self,
        blocks: Sequence[int],
        components: int,
        centre: bool,
        attributes: bool,
        neighbours: int,
        worn_neighbours: bool,
    ) -> None:
        super().__init__()
        self.neighbours, self.worn_neighbours = neighbours, worn_neighbours
        self.visual, self.tags = VisualVectors(blocks, components, centre), Tags(attributes)

    def fit(self, catalog: Catalog, scaler: Scaler) -> None:
        """Tags are those of the training items. Visual vectors need no outfits, so all items count."""
        self.visual.fit(catalog, scaler.fit(catalog, all_items=True))
        self.tags.fit(catalog)

    def forward(self, catalog: Catalog, scaler: Scaler, among: Inputs | None) -> Inputs:
        own = self.visual(catalog, scaler, among)
        own["tags"], own["category"] = self.tags(catalog), value_keys(catalog, "category")
        own["eligible"] = self._eligible(Context(catalog.groups, len(catalog)))
        own |= {name: np.zeros((len(catalog), self.neighbours), kind) for name, kind in KNN_TYPES.items()}
        first = len(among["visual"]) if among else 0
        categories, eligible = (
            np.concatenate([among[name], own[name]]) if among else own[name]
            for name in ("category", "eligible")
        )
        visual = with_more_rows(among["visual"], own["visual"]) if among else own["visual"]
        for rows, details in self._by_category(visual, categories, own["category"]):
            asking = np.flatnonzero(rows >= first)
            for name, values in _neighbours(rows, details, eligible, asking, self.neighbours).items():
                own[name][rows[asking] - first] = values
        return own

    def linked(self, inputs: Inputs, context: Context) -> Inputs:
        """Items are compared only with those that have become eligible, unless they have lost a neighbour."""
        before, eligible = np.asarray(inputs["eligible"]), self._eligible(context)
        if np.array_equal(eligible, before):
            return inputs
        linked = inputs | {"eligible": eligible} | {name: np.array(inputs[name]) for name in KNN_TYPES}
        categories = np.asarray(inputs["category"])
        is_gained, is_lost = eligible & ~before, before & ~eligible
        for rows, details in self._by_category(inputs["visual"], categories, categories[eligible != before]):
            count = min(self.neighbours, int(is_gained[rows].sum()))
            _merge(linked, rows, _neighbours(rows, details, is_gained, np.arange(len(rows)), count))
            asking = np.flatnonzero(is_lost[inputs["knn_index"][rows]].any(axis=1))
            for name, values in _neighbours(rows, details, eligible, asking, self.neighbours).items():
                linked[name][rows[asking]] = values
        return linked

    def _eligible(self, context: Context) -> np.ndarray:
        return context.popularity >= self.worn_neighbours

    def _by_category(
        self, visual: np.ndarray, categories: np.ndarray, wanted: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows of each, with the vectors by which neighbours are found."""
        for category in np.unique(wanted) if self.neighbours else ():
            rows = np.flatnonzero(categories == category)
            yield rows, self.visual.details(take_rows(visual, rows)).numpy()


def _neighbours(
    rows: np.ndarray, details: np.ndarray, eligible: np.ndarray, asking: np.ndarray, count: int
) -> Inputs:
    """For some places among a category's `rows`. The first row stands in for a lacking one, unweighted."""
    places, cosines = nearest(details, eligible[rows], asking, count)
    return {
        "knn_index": rows[np.where(cosines == NO_NEIGHBOUR, 0, places)],
        "knn_weight": cosines.clip(min=0) ** 2,
        "resemblance": np.exp(SHARPNESS * (cosines - 1)),
    }


def _merge(inputs: Inputs, rows: np.ndarray, further: Inputs) -> None:
    """Each of the rows keeps the nearest of its neighbours and the `further` ones."""
    gains = further["resemblance"].max(axis=1, initial=0) > inputs["resemblance"][rows, -1]
    both = {name: np.hstack([inputs[name][rows[gains]], values[gains]]) for name, values in further.items()}
    order = np.argsort(-both["resemblance"], kind="stable")[:, : inputs["resemblance"].shape[1]]
    for name, values in both.items():
        inputs[name][rows[gains]] = np.take_along_axis(values, order, 1)
