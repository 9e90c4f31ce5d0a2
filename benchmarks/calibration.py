"""python -m benchmarks.calibration RUN [valid]: how well `score` tells real outfits from false ones."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from compat_lit import Stylist
from compat_lit.graph.negatives import NegativeSampler, any_of_category
from compat_lit.models.calibration import false_outfits
from compat_lit.rules.constraints import Constraints
from compat_lit.run import Run
from data_prep.catalog import Catalog
from data_prep.groups import Groups

BINS = 10
REPEATS = 4


def calibration_error(real: np.ndarray, false: list[np.ndarray]) -> float:
    """With the real ones as half of the mix, and each kind of false ones as an equal part of the rest."""
    scores = np.concatenate([real, *false])
    weights = [np.full(len(real), 1 / len(real)), *(np.full(len(f), 1 / len(f) / len(false)) for f in false)]
    errors = (scores - (np.arange(len(scores)) < len(real))) * np.concatenate(weights) / 2
    return np.abs(np.bincount((scores * BINS).astype(int), errors)).sum()


def random_swaps(catalog: Catalog, real: Groups, rng: np.random.Generator) -> dict[str, Groups]:
    """One piece of each outfit gives way to a random item, whatever its popularity."""
    spots, kinds = real.offsets[:-1] + rng.integers(real.sizes), {}
    strata = {
        "swapped in its category": catalog.codes("category"),
        "swapped for anything": np.zeros(len(catalog)),
    }
    for kind, codes in strata.items():
        members = real.members.copy()
        members[spots] = any_of_category(catalog, codes, members[spots], 1, rng)[:, 0]
        is_new = real.sum(real.members == members[spots][real.owners]) == 0
        kinds[kind] = real.with_members(members).take(is_new)
    return kinds


def probe(run: Run, split: str) -> None:
    """With the weights that were tested, and the training outfits as the only context."""
    catalog, rng = run.catalog, np.random.default_rng(0)
    stylist = Stylist(replace(run.as_tested(), catalog=catalog.only_training()))
    asked, constraints = catalog.split(split), Constraints(catalog)
    whole = Groups.join(*[asked] * REPEATS)

    def score(outfits: Groups) -> np.ndarray:
        return stylist.score([catalog.ids[outfit] for outfit in outfits])

    cases = {"whole": whole, "7 or more": whole.take(whole.sizes >= 7)}
    for name, real in (cases | {f"cut to {size}": whole.sample(size, rng) for size in (2, 3)}).items():
        scores = score(real)
        false = {
            kind: score(outfits)
            for kind, outfits in false_outfits(catalog, constraints, split, real, rng).items()
        }
        false |= {kind: score(outfits) for kind, outfits in random_swaps(catalog, real, rng).items()}
        mix = [false[kind] for kind in ("shuffled", "swapped in its category", "added", "random")]
        aucs = (
            f"{kind} {roc_auc_score([1] * len(scores) + [0] * len(own), [*scores, *own]):.3f}"
            for kind, own in false.items()
        )
        print(f"{name}: ECE {calibration_error(scores, mix):.3f}; AUC {', '.join(aucs)}")

    if published := catalog.compat.get(split):
        print(
            f"AUC on the published questions: {roc_auc_score(published.labels, score(published.outfits)):.3f}"
        )

    spots = asked.offsets[:-1] + rng.integers(asked.sizes)
    rest, negatives = asked.leave_one_out().take(spots), NegativeSampler(catalog, split, asked, matched=False)
    swapped = negatives.beside(rest, asked.members[spots], 1, rng)[:, 0]
    named = [
        stylist.explain(catalog.ids[[*others, item]]).weakest == catalog.ids[item]
        for others, item in zip(rest.take(swapped >= 0), swapped[swapped >= 0], strict=True)
    ]
    print(f"Swapped item named: {np.mean(named):.1%} of {len(named)}; chance: {np.mean(1 / asked.sizes):.1%}")


if __name__ == "__main__":
    probe(Run.load(Path(sys.argv[1])), sys.argv[2] if len(sys.argv) > 2 else "test")
