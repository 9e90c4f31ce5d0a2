"""python -m benchmarks.accuracy FOLDER STUDY [OVERRIDE ...]: harder tests of the default model on MANGO.

season      train on 2019, test on 2023
thinned     keep so few outfits that most items are in one or none
run=RUN     calibration, and how often `explain` names an item that was swapped in
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.workloads import catalog_of, settings
from compat_lit import Stylist
from compat_lit.evaluation.evaluation import Evaluation
from compat_lit.graph.negatives import NegativeSampler
from compat_lit.reporting.tables import short_table
from compat_lit.run import Run
from compat_lit.training.fitting import fit
from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.outfits import TEST, TRAIN, VALID

BINS = 10


def only(catalog: Catalog, kept: np.ndarray) -> Catalog:
    groups, ids, splits = catalog.groups.take(kept), catalog.group_ids[kept], catalog.splits[kept]
    return replace(
        catalog, groups=groups, group_ids=ids, splits=splits, fitb={}, compat={}, match=("season",)
    )


def season(catalog: Catalog, split: str) -> Catalog:
    """Train and validate on 2019. Test on 2023, less its validation outfits, which are for tuning."""
    share = catalog.groups.mean((catalog.items["season"] == "2023").to_numpy()[catalog.groups.members])
    new = (share == 1) & ((catalog.splits == VALID) == (split == "valid"))
    old = (share == 0) & (catalog.splits != TEST)
    return only(replace(catalog, splits=np.where(new, TEST, catalog.splits)), new | old)


def thinned(catalog: Catalog) -> Catalog:
    """Each item stays in only the first two of its training outfits."""
    groups, training = catalog.groups, catalog.splits == TRAIN
    turn = pd.Series(training[groups.owners]).groupby(groups.members).cumsum().to_numpy()
    groups = groups.keep(~training[groups.owners] | (turn <= 2))
    return only(replace(catalog, groups=groups), groups.sizes > 1)


def train_and_test(catalog: Catalog, study: str, overrides: list[str]) -> None:
    config = settings(*overrides) | {"label": study}
    catalog, split = (
        (season(catalog, config["split"]), "test")
        if study == "season"
        else (thinned(catalog), config["split"])
    )
    popularity = np.bincount(catalog.split("train").members, minlength=len(catalog))
    print(
        f"{catalog.summary()}\n{np.mean(popularity <= 1):.0%} of the items are in one training outfit or none."
    )
    with TemporaryDirectory() as checkpoints:
        run = fit(catalog, config, Path(checkpoints))
    print(short_table(Evaluation(split=split).run(run, catalog).results).to_string())


def probe(run: Run) -> None:
    """With the training outfits as the only context, so that the test outfits are unknown."""
    catalog, rng = run.catalog, np.random.default_rng(0)
    stylist = Stylist(replace(run, catalog=only(catalog, catalog.splits == TRAIN)))
    test = catalog.split("test")
    negatives = NegativeSampler(catalog, "test", matched=True)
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
    swapped = NegativeSampler(catalog, "test", matched=False).beside(rest, test.members[spots], 1, rng)[:, 0]
    for others, item in zip(rest.take(swapped >= 0), swapped[swapped >= 0], strict=True):
        named.append(stylist.explain(catalog.ids[[*others, item]]).weakest == catalog.ids[item])
    print(f"Swapped item named: {np.mean(named):.1%} of {len(named)}; chance: {np.mean(1 / test.sizes):.1%}")


if __name__ == "__main__":
    folder, study, *overrides = sys.argv[1:]
    if study.startswith("run="):
        probe(Run.load(Path(study.removeprefix("run="))))
    elif study in ("season", "thinned"):
        train_and_test(catalog_of(Path(folder)), study, overrides)
    else:
        sys.exit(__doc__)
