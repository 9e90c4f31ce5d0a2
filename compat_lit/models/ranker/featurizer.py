"""What the ranker reads of an item: its visual vector, its tags and its visual neighbours."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from compat_lit.models.base import Inputs, Scaler
from compat_lit.models.ranker.knn import nearest_in_category
from compat_lit.models.ranker.tags import Tags, value_keys
from compat_lit.models.ranker.visual import VisualVectors
from compat_lit.models.rows import Stacked, take_rows
from data_prep.catalog import Catalog
from data_prep.groups import Groups

SHARPNESS = 4  # in a vote, a neighbour at cosine c counts exp(SHARPNESS · (c − 1)) as much as the item itself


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
        own["eligible"] = self._eligible(catalog.groups, len(catalog))
        return own | self._nearest(own, among)

    def linked(self, inputs: Inputs, outfits: Groups) -> Inputs:
        eligible = self._eligible(outfits, len(inputs["visual"]))
        if np.array_equal(eligible, inputs["eligible"]):
            return inputs
        inputs = inputs | {"eligible": eligible}
        return inputs | self._nearest(inputs, None)

    def _eligible(self, outfits: Groups, items: int) -> np.ndarray:
        return np.bincount(outfits.members, minlength=items) >= self.worn_neighbours

    def _nearest(self, own: Inputs, among: Inputs | None) -> Inputs:
        """Each (items, neighbours). Rows are those of `among`, followed by `own`."""
        categories, eligible = (
            np.concatenate([among[name], own[name]]) if among else own[name]
            for name in ("category", "eligible")
        )
        visual = Stacked(among["visual"], own["visual"]) if among else own["visual"]
        rows = np.flatnonzero(np.isin(categories, own["category"]))  # the others need not be read
        details = self.visual.details(take_rows(visual, rows)).numpy()
        first_own = len(rows) - len(own["category"])
        places, cosines = nearest_in_category(
            details, categories[rows], eligible[rows], self.neighbours, first_own
        )
        return {
            "knn_index": rows.astype(places.dtype)[places],
            "knn_weight": cosines.clip(min=0) ** 2,
            "resemblance": np.exp(SHARPNESS * (cosines - 1)),
        }
