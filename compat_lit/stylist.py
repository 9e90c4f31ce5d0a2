"""Put a trained run to work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from compat_lit.advice.additions import with_additions, with_items, with_outfits
from compat_lit.advice.candidates import CandidateSelector, Filters
from compat_lit.advice.catalog_search import CatalogSearch
from compat_lit.advice.category_mixes import CategoryMixes
from compat_lit.advice.encoded import EncodedCatalog, Request
from compat_lit.advice.export import all_suggestions, write_suggestions
from compat_lit.advice.scene import Item, Known, New, Outfit, as_list
from compat_lit.advice.top_n import TopN
from compat_lit.models.baselines import popularity
from compat_lit.models.scorer import Scorer
from compat_lit.run import Provenance, Run
from compat_lit.run_folder import MANIFEST, claim_folder, read_manifest, writing
from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.runtime.errors import InputError

LOOKS_PER_ROUND = 3  # each round is sorted on its own, so asking for more looks changes none of the first
TRIES_PER_ROUND = 12


@dataclass
class Explanation:
    score: float
    items: pd.DataFrame  # item_id, category, fit: how well each goes with the rest, worst first
    pairs: pd.DataFrame  # item_a, item_b, score: each pair as an outfit of two, best first
    weakest: str
    replacements: pd.DataFrame  # item_id, score: the best of the weakest item's category


class Stylist:
    """Scores and completes outfits. Safe to call from several threads, apart from `add`.

    An item is an id, a photo (path, bytes, file or PIL image) or a feature vector, and counts once
    however often it is named. `context` is True for every known outfit, False for none, or a list
    of a person's own outfits, which join the known ones for that call only.
    """

    def __init__(self, run: Run) -> None:
        self._serve(run)
        self._folders: dict[Path, Provenance] = {}  # where it came from or went, and what it held then

    def _serve(self, run: Run) -> None:
        self._encoded = EncodedCatalog(run)
        self._selector = CandidateSelector(self._encoded)
        self._top_n = TopN(run.catalog.items["product_id"])
        self._mixes = CategoryMixes(run.catalog.groups, self._selector.coded("category")[0])
        self.catalog_search = CatalogSearch(self._selector)
        self._encoded.encoding(True)

    @classmethod
    def load(cls, folder: str | PathLike[str], accelerator: str = "auto") -> "Stylist":
        run = Run.load(Path(folder), accelerator)
        stylist = cls(run)
        stylist._folders[Path(folder).resolve()] = run.provenance
        return stylist

    @property
    def catalog(self) -> Catalog:
        return self._encoded.catalog

    @property
    def basis(self) -> str:
        """What the suggestions rest on, in a sentence or two."""
        return self._encoded.run.basis

    @property
    def is_trained(self) -> bool:
        """False if there were too few outfits. The probability of an outfit is then NaN."""
        return bool(self._encoded.run.history)

    def embed(self, item: Item) -> New:
        """A photo as features and a likely category, to stand for it in later calls at less cost."""
        new = self._encoded.new_items([item])
        return New(new.features[0], New.of(item).name, new.items["category"].iat[0])

    def embeddings(self) -> pd.DataFrame:
        """The learned vector of each item, with every known outfit as context, indexed by item_id."""
        _, vectors, _ = self._encoded.encoding(True)
        table = pd.DataFrame(
            self._encoded.model.embeddings(self._encoded.run.inputs, vectors).cpu().numpy(), self.catalog.ids
        )
        return table.add_prefix("embedding_")

    def score(self, outfits: Sequence[Outfit], context: Known = True) -> np.ndarray:
        """For each outfit of two or more items, the probability that it is real and not shuffled."""
        request = self._encoded.request(as_list(outfits), context)
        return _probabilities(request, request.outfits)

    def rank(self, outfit: Outfit, candidates: Outfit, context: Known = True) -> pd.DataFrame:
        """The candidates that are not in the outfit, as (item_id, score), best first."""
        request = self._encoded.request([outfit], context, candidates)
        nodes, offered = request.outfits
        pool = np.setdiff1d(offered, nodes)
        scorer, query = _asking(request, nodes)
        scores = scorer.score(query, pool[None])[0] if len(pool) else np.zeros(0)
        order = np.argsort(-scores, kind="stable")
        return _ranking(request, pool[order], scores[order])

    def complete(
        self,
        outfit: Outfit,
        category: str | Sequence[str] | None = None,
        top: int = 10,
        *,
        context: Known = True,
        **filters: Unpack[Filters],
    ) -> pd.DataFrame:
        """The best additions from the whole catalogue, as (item_id, score), best first.

        Several categories take turns: each one's best, then each one's second. With no `category`,
        `allow` or `where`, they are those that the outfit lacks. An empty outfit gets the most used items.
        """
        request = self._encoded.request([outfit], context)
        nodes, selector = request.outfits[0], self._selector
        permitted = self._permitted(request, nodes, filters)
        if names := dict.fromkeys(as_list(category)):
            pools = [selector.pool(selector.code("category", name), permitted) for name in names]
        elif filters.get("allow") is not None or filters.get("where"):
            pools = [np.flatnonzero(permitted)]
        else:
            pools = [selector.pool(code, permitted) for code in self._lacking(request, nodes)]
        return self._best(request, nodes, pools, top)

    def suggest(
        self, outfit: Outfit, top: int = 10, *, context: Known = True, **filters: Unpack[Filters]
    ) -> dict[str, pd.DataFrame]:
        """`complete` for each category that the outfit lacks, the most usual first."""
        request, names = self._encoded.request([outfit], context), list(self._selector.categories)
        nodes = request.outfits[0]
        permitted = self._permitted(request, nodes, filters)
        return {
            names[code]: self._best(request, nodes, [self._selector.pool(code, permitted)], top)
            for code in self._lacking(request, nodes)
        }

    def looks(
        self, outfit: Outfit, count: int = 3, *, context: Known = True, **filters: Unpack[Filters]
    ) -> pd.DataFrame:
        """Up to `count` whole outfits around these items, as (items, score). No added item is used twice."""
        _require_positive("count", count)
        request, rng = self._encoded.request([outfit], context), np.random.default_rng(0)
        permitted = self._permitted(request, request.outfits[0], filters).copy()
        rows: list[tuple[list[str], float]] = []
        while len(rows) < count and (looks := self._round_of_looks(request, permitted, rng)):
            scores = _probabilities(request, looks)
            rows += [(request.ids(looks[n]), scores[n]) for n in _best_first(request, looks, scores)]
        return pd.DataFrame(rows[:count], columns=["items", "score"]).astype({"score": float})

    def explain(
        self, outfit: Outfit, top: int = 5, *, context: Known = True, **filters: Unpack[Filters]
    ) -> Explanation:
        request = self._encoded.request([outfit], context)
        nodes = request.outfits[0]
        pairs = [np.array(pair) for pair in combinations(nodes, 2)]
        score, *pair_scores = _probabilities(request, [nodes, *pairs])
        fits = request.scorer.fits(Groups.from_lists([nodes]))
        worst = nodes[fits.argmin()]
        (category,) = request.column("category", [worst])
        in_catalogue = request.ids([worst]) if worst < len(self.catalog) else []
        filters["block"] = [*as_list(filters.get("block")), *in_catalogue]
        rest = nodes[nodes != worst]
        pool = self._selector.pool(
            self._selector.code("category", category), self._permitted(request, rest, filters)
        )
        items = pd.DataFrame(
            {"item_id": request.ids(nodes), "category": request.column("category", nodes), "fit": fits}
        )
        pair_table = pd.DataFrame(map(request.ids, pairs), columns=["item_a", "item_b"])
        pair_table["score"] = pair_scores
        return Explanation(
            float(score),
            items.sort_values("fit", kind="stable", ignore_index=True),
            pair_table.iloc[_best_first(request, pairs, np.array(pair_scores))].reset_index(drop=True),
            request.ids([worst])[0],
            self._best(request, rest, [pool], top),
        )

    def support(self, outfit: Outfit, suggestion: Item, top: int = 5) -> pd.DataFrame:
        """Known outfits with the suggestion and items of this outfit, as (outfit_id, shared, items)."""
        _require_positive("top", top)
        request = self._encoded.request([outfit, [suggestion]])
        nodes, (node,) = request.outfits
        known = request.context.memberships[node]
        outfits = request.context.outfits.take(known)
        shared = outfits.sum(np.isin(outfits.members, nodes[nodes != node])).astype(int)
        best = [place for place in np.argsort(-shared, kind="stable")[:top] if shared[place]]
        members = [request.ids(outfits[place]) for place in best]
        return pd.DataFrame(
            {"outfit_id": self.catalog.group_ids[known[best]], "shared": shared[best], "items": members}
        )

    def export(
        self,
        path: str | PathLike[str],
        top: int = 10,
        category: str | Sequence[str] | None = None,
        *,
        overwrite: bool = False,
        **filters: Unpack[Filters],
    ) -> None:
        """Write each item's best in each category to CSV or Parquet. Only an earlier export is replaced."""
        _require_positive("top", top)
        write_suggestions(
            all_suggestions(self._selector, self._top_n, top, category, filters), Path(path), overwrite
        )

    def add(self, items: Sequence[Mapping[str, Any]] = (), outfits: Sequence[Outfit] = ()) -> "Stylist":
        """Take in items, each a row of items.csv with a `photo` or `features`, and outfits of ids."""
        items, outfits = as_list(items), as_list(outfits)
        encoded = EncodedCatalog(with_items(self._encoded, items)) if items else self._encoded
        self._serve(with_outfits(encoded, outfits) if outfits else encoded.run)
        return self

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Store the run. In a folder that it came from, what was added joins whatever is there by now."""
        folder, run = Path(folder), self._encoded.run
        claim_folder(folder, overwrite)
        with writing(folder):
            claim_folder(folder, overwrite)  # another process may have been quicker
            since = self._folders.get(folder.resolve())
            if since and (folder / MANIFEST).exists():
                merged = with_additions(Run.load(folder, run.model.device.type), run, since)
                merged.save_change(folder, previous=read_manifest(folder).get("previous"))
            else:
                run.save(folder)
        self._folders[folder.resolve()] = run.provenance

    def _categories(self, request: Request, nodes: np.ndarray) -> list[int]:
        return [self._selector.categories[name] for name in request.column("category", nodes)]

    def _lacking(self, request: Request, nodes: np.ndarray) -> list[int]:
        return self._mixes.lacking(frozenset(self._categories(request, nodes)))

    def _permitted(self, request: Request, nodes: np.ndarray, filters: Filters) -> np.ndarray:
        return self._selector.matching(
            request, nodes, as_list(filters.get("match")), self._selector.permitted(filters)
        )

    def _best(self, request: Request, nodes: np.ndarray, pools: list[np.ndarray], top: int) -> pd.DataFrame:
        """The pools take turns."""
        _require_positive("top", top)
        found = [self._top_n(*_asking(request, nodes), pool, top) for pool in pools]
        rows = np.concatenate([best.members for best, _ in found])
        scores = np.concatenate([scores for _, scores in found])
        if len(found) > 1:
            turns = np.argsort(np.concatenate([np.arange(len(s)) for _, s in found]), kind="stable")
            first_of_product = np.unique(self._top_n.products[rows[turns]], return_index=True)[1]
            turns = turns[np.sort(first_of_product)][:top]
            rows, scores = rows[turns], scores[turns]
        return _ranking(request, rows, scores)

    def _round_of_looks(
        self, request: Request, permitted: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The items that they add are struck from `permitted`."""
        start, looks = request.outfits[0], []
        for _ in range(TRIES_PER_ROUND):
            look, categories = start, self._mixes.draw(self._categories(request, start), rng)
            for category in categories:
                best, _ = self._top_n(*_asking(request, look), self._selector.pool(category, permitted), 1)
                look = np.concatenate([look, best.members])
            if categories and len(look) == len(start) + len(categories) > 1:
                permitted[look[len(start) :]] = False
                looks.append(look)
            if len(looks) == LOOKS_PER_ROUND:
                break
        return looks


def _require_positive(name: str, count: int) -> None:
    if count < 1:
        raise InputError(f"{name}={count} asks for nothing. Give 1 or more.")


def _asking(request: Request, nodes: np.ndarray) -> tuple[Scorer, Groups]:
    """Who is asked about this outfit, and what. With nothing to go with, the most used items are best."""
    if len(nodes):
        return request.scorer, Groups.from_sizes([len(nodes)], nodes)
    return popularity(request.catalog, request.context), Groups.from_lists([[request.context.size]])


def _probabilities(request: Request, outfits: list[np.ndarray]) -> np.ndarray:
    if short := [outfit for outfit in outfits if len(outfit) < 2]:
        raise InputError(
            f"An outfit needs two different items to be scored, and {request.ids(short[0])} has fewer."
        )
    return request.scorer.outfits(Groups.from_lists(outfits)) if outfits else np.zeros(0)


def _best_first(request: Request, outfits: list[np.ndarray], probabilities: np.ndarray) -> np.ndarray:
    """Without probabilities, by how well the outfits' members fit."""
    if np.isnan(probabilities).any():
        groups = Groups.from_lists(outfits)
        return np.argsort(-groups.mean(request.scorer.fits(groups)), kind="stable")
    return np.argsort(-probabilities, kind="stable")


def _ranking(request: Request, nodes: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"item_id": pd.array(request.ids(nodes), "str"), "score": scores.astype(float)}, copy=False
    )
