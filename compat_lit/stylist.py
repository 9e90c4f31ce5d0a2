"""Put a trained run to work."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from compat_lit.advice.additions import with_additions, with_items, with_outfits
from compat_lit.advice.candidates import CandidateSelector, Filters, RuleOverrides
from compat_lit.advice.catalog_search import CatalogSearch
from compat_lit.advice.encoded import EncodedCatalog
from compat_lit.advice.explanation import Explanation, explain
from compat_lit.advice.export import all_suggestions, write_looks, write_suggestions
from compat_lit.advice.looks import best_looks
from compat_lit.advice.outfit_scores import outfit_scores
from compat_lit.advice.query import Query, asking, ranking, require_positive
from compat_lit.advice.scene import Item, Known, New, Outfit, as_list
from compat_lit.advice.text_search import TextSearch
from compat_lit.rules.rules import Rules
from compat_lit.run import Provenance, Run
from compat_lit.run_folder import MANIFEST, claim_folder, read_manifest, writing
from data_prep.catalog import Catalog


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
        self._selector = CandidateSelector(EncodedCatalog(run))  # first, since it may refuse the rules
        self._encoded = self._selector.encoded
        self._text_search = TextSearch(self._selector)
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

    @property
    def rules(self) -> Rules:
        """The shop's own, and those that were inferred."""
        return self._selector.constraints().rules

    def unfamiliar(self, items: Outfit) -> list[str]:
        """The names of those photos and vectors that resemble nothing in the catalogue."""
        request = self._encoded.request([], candidates=items)
        return request.ids(self._encoded.unfamiliar(request))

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

    def score(
        self, outfits: Sequence[Outfit], context: Known = True, *, rules: RuleOverrides = True
    ) -> np.ndarray:
        """For each outfit of two or more items, the probability that a stylist could have made it."""
        request = self._encoded.request([[], *as_list(outfits)], context)
        query = Query.of(self._selector, request, {"rules": rules})
        return outfit_scores(query, request.outfits[1:]).probability

    def rank(self, outfit: Outfit, candidates: Outfit, context: Known = True) -> pd.DataFrame:
        """The candidates that are not in the outfit, as (item_id, score), best first."""
        request = self._encoded.request([outfit], context, candidates)
        nodes, offered = request.outfits
        pool = np.setdiff1d(offered, nodes)
        scorer, query = asking(request, nodes)
        scores = scorer.score(query, pool[None])[0] if len(pool) else np.zeros(0)
        order = np.argsort(-scores, kind="stable")
        return ranking(request, pool[order], scores[order])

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

        Several categories take turns: each one's best, then each one's second. So do the slots that the
        outfit lacks, if there is no `category`, `allow` or `where`. An empty outfit gets the most used items.
        """
        require_positive("top", top)
        query = self._query(outfit, context, filters)
        if names := dict.fromkeys(as_list(category)):
            pools = [query.category_pool(name, by_name=True) for name in names]
        elif filters.get("allow") is not None or filters.get("where"):
            pools = [query.open_pool()]
        else:
            pools = [query.slot_pool(slot) for slot in query.constraints.lacking(query.slots)]
        return ranking(query.request, *query.in_turns(pools, top))

    def suggest(
        self, outfit: Outfit, top: int = 10, *, context: Known = True, **filters: Unpack[Filters]
    ) -> dict[str, pd.DataFrame]:
        """For each slot that the outfit lacks, `complete` for the category of its best item."""
        require_positive("top", top)
        query, tables = self._query(outfit, context, filters), {}
        for slot in query.constraints.lacking(query.slots):
            best, _ = query.best(query.slot_pool(slot), 1)
            for name in query.request.column("category", best):
                tables[name] = ranking(query.request, *query.best(query.category_pool(name), top))
        return tables

    def looks(
        self,
        outfit: Outfit,
        count: int = 3,
        *,
        budget: float | None = None,
        context: Known = True,
        **filters: Unpack[Filters],
    ) -> pd.DataFrame:
        """Up to `count` whole outfits around these items, as (items, score). No added item is used twice.

        `budget` caps the price of each, these items included.
        """
        require_positive("count", count)
        return best_looks(self._query(outfit, context, filters), count, budget)

    def explain(
        self, outfit: Outfit, top: int = 5, *, context: Known = True, **filters: Unpack[Filters]
    ) -> Explanation:
        require_positive("top", top)
        return explain(self._query(outfit, context, filters), top)

    def similar(self, item: Item, top: int = 10, **filters: Unpack[Filters]) -> pd.DataFrame:
        """The items of its category that look most like this one, as (item_id, score). Scores are cosines."""
        require_positive("top", top)
        query = self._query([item], True, filters)
        pool = query.category_pool(query.request.column("category", query.nodes)[0], by_name=True)
        own = self._encoded.appearance_of(query.request)
        return ranking(
            query.request, *query.best(pool, top, lambda _, rows: own @ self._encoded.appearance(rows).T)
        )

    def search(self, text: str, top: int = 10, **filters: Unpack[Filters]) -> pd.DataFrame:
        """The items that these words describe best, as (item_id, score)."""
        require_positive("top", top)
        query, scores = self._query([], True, filters), self._text_search.scores(text)
        return ranking(query.request, *query.best(query.open_pool(), top, lambda _, rows: scores[None, rows]))

    def support(self, outfit: Outfit, suggestion: Item, top: int = 5) -> pd.DataFrame:
        """Known outfits with the suggestion and items of this outfit, as (outfit_id, shared, items)."""
        require_positive("top", top)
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
        """Write each item's best in each category that may join it. Only an earlier export is replaced."""
        require_positive("top", top)
        parts = all_suggestions(self._query([], True, filters), top, category)
        write_suggestions(parts, Path(path), overwrite)

    def export_looks(
        self,
        path: str | PathLike[str],
        count: int = 3,
        *,
        budget: float | None = None,
        overwrite: bool = False,
        **filters: Unpack[Filters],
    ) -> pd.DataFrame:
        """Write each item's `looks`. The items with no good one are returned, and go to NAME-missing.csv."""
        require_positive("count", count)
        return write_looks(self._query([], True, filters), count, budget, Path(path), overwrite)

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

    def _query(self, outfit: Outfit, context: Known, filters: Filters) -> Query:
        return Query.of(self._selector, self._encoded.request([outfit], context), filters)
