"""The report's section on whole looks, as a shopper would get them from the served run."""

from collections import Counter

import numpy as np
import pandas as pd

from compat_lit.reporting.report import Section
from compat_lit.reporting.samples import item_tile
from compat_lit.rules.constraints import Constraints
from compat_lit.run import Run
from compat_lit.stylist import Stylist
from data_prep.catalog import RULES_FILE

ANCHORS = 40
SHOWN = 8
NOTE = (
    f"The best look around each of some random items. Every look keeps to the run's {RULES_FILE}. "
    "If few known outfits do, or few items get a look, check that file."
)


def wearability_sections(run: Run) -> list[Section]:
    catalog = run.catalog
    if catalog.links:
        return []
    stylist, anchors = Stylist(run), np.random.default_rng(0).permutation(catalog.id_order)[:ANCHORS]
    looks = [
        look for item in catalog.ids[anchors] for look in stylist.looks([item], 1).itertuples(index=False)
    ]
    added = Counter(item for items, _ in looks for item in items[1:])
    is_allowed = Constraints(catalog).allows(catalog.groups)
    counts = {
        "known outfits that keep to the rules": (int(is_allowed.sum()), len(is_allowed)),
        "items that get a whole look": (len(looks), len(anchors)),
        "looks that have the most repeated item": (max(added.values(), default=0), len(looks)),
    }
    table = pd.DataFrame(
        {name: [f"{count / total:.0%}", f"{total:,}"] for name, (count, total) in counts.items() if total},
        index=["share", "of"],
    ).T
    shown = [
        (
            f"Around {items[0]}" + ("" if np.isnan(score) else f": {score:.0%}"),
            [item_tile(catalog, row) for row in catalog.ids.get_indexer(items)],
        )
        for items, score in looks[:SHOWN]
    ]
    return [Section("Wearability", NOTE, [("", table)], looks=shown, code=stylist.rules.text())]
