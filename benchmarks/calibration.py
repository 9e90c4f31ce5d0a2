"""python -m benchmarks.calibration RUN: how well `score` is calibrated, and how often `explain` is right."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from compat_lit import Stylist
from compat_lit.graph.negatives import NegativeSampler
from compat_lit.run import Run
from data_prep.groups import Groups
from data_prep.outfits import TRAIN

BINS = 10


def probe(run: Run) -> None:
    """With the training outfits as the only context, so that the test outfits are unknown."""
    catalog, rng = run.catalog, np.random.default_rng(0)
    kept = catalog.splits == TRAIN
    known = replace(catalog, groups=catalog.groups.take(kept), group_ids=catalog.group_ids[kept])
    stylist = Stylist(replace(run, catalog=known))
    test = catalog.split("test")
    negatives = NegativeSampler(catalog, "test", test, matched=True)
    cases = {"whole": test, "7 or more": test.take(test.sizes >= 7)}
    cases |= {f"cut to {size}": Groups.join(*[test] * 4).sample(size, rng) for size in (2, 3)}
    for name, real in cases.items():
        questions = negatives.against(real, rng)
        scores = stylist.score([catalog.ids[outfit] for outfit in questions.outfits])
        error = np.abs(np.bincount((scores * BINS).astype(int), scores - questions.labels)).sum() / len(
            scores
        )
        print(f"Expected calibration error, {name}: {error:.3f} on {len(scores):,} outfits")

    spots = test.offsets[:-1] + rng.integers(test.sizes)
    rest, named = test.leave_one_out().take(spots), []
    swapped = NegativeSampler(catalog, "test", test, matched=False).beside(rest, test.members[spots], 1, rng)[
        :, 0
    ]
    for others, item in zip(rest.take(swapped >= 0), swapped[swapped >= 0], strict=True):
        named.append(stylist.explain(catalog.ids[[*others, item]]).weakest == catalog.ids[item])
    print(f"Swapped item named: {np.mean(named):.1%} of {len(named)}; chance: {np.mean(1 / test.sizes):.1%}")


if __name__ == "__main__":
    probe(Run.load(Path(sys.argv[1])))
