"""How far the trained ranker's scores for new items are held back."""

import numpy as np
import torch

from compat_lit.graph.context import Context
from compat_lit.models.scorer import Scorer, search_pools
from data_prep.catalog import Catalog
from data_prep.groups import Groups

QUERIES = 700  # of each kind
TOP = 10  # suggestions, as a shopper sees them
TOLERANCE = 1.5  # known answers crowd into the very first places, so new items fairly get more of the rest
LARGEST_OFFSET = 30


def cold_offsets(scorer: Scorer, catalog: Catalog, context: Context, rng: np.random.Generator) -> list[float]:
    """Shifts for the scores of items in no known outfit: for a query of only such items, and for others.

    In training, every such candidate belongs to a hidden outfit, so the network comes to favour them.
    They are shifted down until their share of the first places is near their share of the candidates.
    Beside known items, also near the share of uses that were an item's only one (Good–Turing).
    No answer is looked at, and the shift is never upwards, so it cannot profit from how outfits were split.
    """
    whole, blanks = _blanks(catalog.split("valid"), rng)
    known_outfits, known_blanks = _blanks(context.outfits, rng)
    # Single items too, as on a product page. Where no item recurs, only the training's are known ones.
    queries = Groups.join(whole, whole.sample(1, rng), known_outfits.sample(1, rng))
    blanks = np.concatenate([blanks, blanks, known_blanks])
    is_cold, categories = context.popularity == 0, catalog.codes("category")

    margins, shares = np.empty((len(queries), TOP)), np.empty(len(queries))
    for which, pool, scores in search_pools(
        scorer, queries, blanks, categories, queries.incidence(len(catalog))
    ):
        # The r-th cold candidate is among the first if it beats the r-th last of the warm ones there.
        with np.errstate(invalid="ignore"):
            margins[which] = _best(scores[:, is_cold[pool]]) - _best(scores[:, ~is_cold[pool]])[:, ::-1]
        shares[which] = is_cold[pool].mean()
    has_choice = np.isfinite(margins).any(axis=1) & ~np.isnan(margins).any(axis=1)
    is_warm_query = queries.sum(context.popularity[queries.members]) > 0
    used_once = np.sum(context.popularity == 1) / context.popularity.sum()
    new, known = has_choice & ~is_warm_query, has_choice & is_warm_query
    return [_shift(margins[new], shares[new]), _shift(margins[known], shares[known].clip(max=used_once))]


def _best(scores: np.ndarray) -> np.ndarray:
    """Each row's first TOP, in falling order. Minus infinity fills up."""
    padded = np.pad(scores, [(0, 0), (0, TOP)], constant_values=-np.inf)
    return torch.from_numpy(padded).topk(TOP).values.numpy()


def _shift(margins: np.ndarray, shares: np.ndarray) -> float:
    """The shift, of zero or less, after which no more of the margins are positive than the shares allow."""
    if not len(margins):
        return 0
    allowed = min(1, TOLERANCE * shares.mean())
    return -max(0, float(np.quantile(margins.clip(-LARGEST_OFFSET, LARGEST_OFFSET), 1 - allowed)))


def _blanks(outfits: Groups, rng: np.random.Generator) -> tuple[Groups, np.ndarray]:
    """Outfits less an item, and that item, of which only the category will be used."""
    outfits = outfits.take(rng.permutation(len(outfits))[:QUERIES])
    chosen = rng.permutation(len(outfits.members))[:QUERIES]
    return outfits.leave_one_out().take(chosen), outfits.members[chosen]
