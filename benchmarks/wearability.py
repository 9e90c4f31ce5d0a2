"""python -m benchmarks.wearability RUN attributes.csv: looks on MANGO, judged by the retailer's groups."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import durations
from compat_lit import Stylist
from compat_lit.run import Run

ANCHORS = 300
DRESSES = "Dresses, jumpsuits and Complete set"


def probe(run: Run, attributes: Path) -> None:
    """With the training outfits as the only known ones. The model sees no `group`."""
    stylist = Stylist(replace(run.as_tested(), catalog=run.catalog.only_training()))
    categories = stylist.catalog.items.set_index("item_id")["category"]
    groups = pd.read_csv(attributes, index_col="item_id")["group"].reindex(categories.index)
    groups = groups.mask(categories == "Footwear", "Shoes")
    garments = groups[groups.isin(["Tops", "Bottoms", DRESSES, "Outerwear", "Shoes"])]
    anchors = garments.sample(ANCHORS, random_state=0).index

    looks = pd.concat(map(stylist.looks, anchors), ignore_index=True)
    members = looks["items"].explode()
    counts = pd.crosstab(members.index, members.map(groups).to_numpy()).reindex(
        columns=groups.unique(), fill_value=0
    )
    has = counts > 0
    impossible = (
        (counts[["Bottoms", "Shoes"]] > 1).any(axis=1) | (has[DRESSES] & has["Bottoms"]) | has["Home"]
    )
    partial = ~((has["Tops"] & has["Bottoms"]) | has[DRESSES])
    print(f"{len(looks)} looks: {impossible.mean():.1%} impossible, {partial.mean():.1%} partial")

    bottoms = garments[garments == "Bottoms"].sample(ANCHORS, random_state=0).index
    with_top = [stylist.complete(item, top=4)["item_id"].map(groups).eq("Tops").any() for item in bottoms]
    print(f"Bottoms that get a top with top=4: {np.mean(with_top):.1%}")

    trousers = categories.index[categories == "Trousers"]
    fours = [[item, *stylist.complete(item, "Trousers", 3)["item_id"]] for item in trousers[:ANCHORS]]
    print(f"Four pairs of trousers that suit each other, highest score: {stylist.score(fours).max():.3f}")

    plain = np.median(durations(lambda item: stylist.complete(item, "Bags"), anchors))
    three = np.median(durations(stylist.looks, anchors))
    print(f"Three looks: {1000 * three:.1f} ms, or {three / plain:.0f} calls of complete for one category")


if __name__ == "__main__":
    probe(Run.load(Path(sys.argv[1])), Path(sys.argv[2]))
