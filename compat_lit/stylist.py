"""Put a trained run to work."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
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
from compat_lit.advice.export import all_suggestions, write_decisions, write_looks, write_suggestions
from compat_lit.advice.live import LiveRun
from compat_lit.advice.looks import best_looks
from compat_lit.advice.outfit_scores import outfit_scores
from compat_lit.advice.query import Query, asking, ranking, require_positive
from compat_lit.advice.review_queue import most_instructive
from compat_lit.advice.scene import Item, Known, New, Outfit, as_list
from compat_lit.advice.text_search import TextSearch
from compat_lit.advice.top_n import raise_pinned
from compat_lit.advice.unknown import Unknown, stock_by_row, without_unknown
from compat_lit.decisions.log import Action
from compat_lit.decisions.records import ShopRecords
from compat_lit.models.rows import take_rows
from compat_lit.rules.rules import Rules
from compat_lit.run import Provenance, Run
from compat_lit.run_folder import MANIFEST, claim_folder, read_manifest, state_name, writing
from data_prep.catalog import Catalog
from data_prep.runtime.errors import InputError


class Stylist:
    """Scores and completes outfits. Safe to call from several threads, apart from `add`.

    An item is an id, a photo (path, bytes, file or PIL image) or a feature vector, and counts once
    however often it is named. `context` is True for every known outfit, False for none, or a list
    of a person's own outfits, which join the known ones for that call only.
    """

    def __init__(self, run: Run, folder: Path | None = None) -> None:
        """Decisions and stock are kept in the run's `folder`. Without one, they last for the process."""
        self._folder = folder and folder.absolute()  # a link stays one: it may be pointed at another run
        records = ShopRecords.of(run.settings["dataset"], folder) if folder else ShopRecords()
        self._live = LiveRun(run, records)
        # Where it came from or went, and what it held then.
        self._folders: dict[Path, Provenance] = {folder.resolve(): run.provenance} if folder else {}
        self._start_searches()

    def _start_searches(self) -> None:
        self._text_search, self.catalog_search = TextSearch(self._selector), CatalogSearch(self._selector)

    @classmethod
    def load(cls, folder: str | PathLike[str], accelerator: str = "auto") -> "Stylist":
        return cls(Run.load(Path(folder), accelerator), Path(folder))

    def latest(self) -> "Stylist":
        """This one with other processes' decisions and stock or, if its folder has changed, a new one."""
        if self._folder and state_name(read_manifest(self._folder)) != self.state:
            new = self.load(self._folder, self._encoded.model.device.type)
            if self._text_search.is_in_use:
                with suppress(InputError):  # all else works without it
                    new.search("anything")  # which indexes it, so that the next search need not wait
            return new
        with self._live.changing() as records:
            records.decisions.refresh()
            records.stock.refresh()
        return self

    @property
    def state(self) -> str:
        """The name of the run folder's state that it was loaded from."""
        return self._encoded.run.state

    @property
    def revision(self) -> int:
        """Differs after each change that could alter an answer."""
        return self._selector.revision

    @property
    def available(self) -> np.ndarray:
        """For each item of the catalogue, whether it may be offered."""
        return self._selector.available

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
        encoded = self._encoded
        encoded_vectors = take_rows(encoded.run.encoding.vectors, np.arange(len(encoded.catalog)))
        vectors = encoded.model.embeddings(encoded.run.inputs, encoded_vectors)
        return pd.DataFrame(vectors.cpu().numpy(), self.catalog.ids).add_prefix("embedding_")

    def score(
        self, outfits: Sequence[Outfit], context: Known = True, *, rules: RuleOverrides = True
    ) -> np.ndarray:
        """For each outfit of two or more items, the probability that a stylist could have made it."""
        selector = self._selector
        request = selector.encoded.request([[], *as_list(outfits)], context)
        query = Query.of(selector, request, {"rules": rules})
        return outfit_scores(query, request.outfits[1:]).probability

    def rank(self, outfit: Outfit, candidates: Outfit, context: Known = True) -> pd.DataFrame:
        """The candidates that are not in the outfit, as (item_id, score), best first."""
        selector = self._selector
        request = selector.encoded.request([outfit], context, candidates)
        nodes, offered = request.outfits
        pool = np.setdiff1d(offered, [*nodes, *selector.decided.barred(nodes)])
        scorer, query = asking(request, nodes)
        scores = scorer.score(query, pool[None]) if len(pool) else np.zeros((1, 0))
        raise_pinned(scores, np.isin(pool, selector.decided.pinned(nodes)))
        order = np.argsort(-scores[0], kind="stable")
        return ranking(request, pool[order], scores[0, order])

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
            pools = query.lacking_pools()
        return ranking(query.request, *query.in_turns(pools, top))

    def suggest(
        self, outfit: Outfit, top: int = 10, *, context: Known = True, **filters: Unpack[Filters]
    ) -> dict[str, pd.DataFrame]:
        """For each slot that the outfit lacks, `complete` for the category of its best item."""
        require_positive("top", top)
        query, tables = self._query(outfit, context, filters), {}
        for pool in query.lacking_pools():
            best, _ = query.best(pool, 1)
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
        query = replace(self._query([item], True, filters), takes_pins=False)
        pool = query.category_pool(query.request.column("category", query.nodes)[0], by_name=True)
        return ranking(query.request, *query.best(pool, top, query.selector.encoded.likeness(query.request)))

    def search(self, text: str, top: int = 10, **filters: Unpack[Filters]) -> pd.DataFrame:
        """The items that these words describe best, as (item_id, score)."""
        require_positive("top", top)
        query, scores = self._query([], True, filters), self._text_search.scores(text)
        return ranking(query.request, *query.best(query.open_pool(), top, scores))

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
            {"outfit_id": request.catalog.group_ids[known[best]], "shared": shared[best], "items": members}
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

    def decide(self, action: Action, items: Sequence[str]) -> str:
        """Approve or reject a look, or pin or ban a pair. It is stored before its id is returned."""
        rows = dict.fromkeys(map(self._encoded.row, as_list(items)))
        with self._live.changing() as records:
            return records.decisions.decide(action, self.catalog.ids[list(rows)].tolist(), self.catalog)

    def decisions(self) -> pd.DataFrame:
        """Those in force, as (decision_id, action, items, time), the newest first."""
        return self._live.records.decisions.table()

    def withdraw(self, decision_id: str) -> None:
        with self._live.changing() as records:
            records.decisions.withdraw(decision_id)

    def export_decisions(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a row for each item of each decision."""
        write_decisions(self.decisions(), Path(path), overwrite)

    def review_queue(self, top: int = 10, **filters: Unpack[Filters]) -> pd.DataFrame:
        """The items for which an approved look would teach the most, as (item_id, score)."""
        require_positive("top", top)
        query = self._query([], True, filters)
        return ranking(query.request, *most_instructive(query, top))

    def set_stock(self, available: Mapping[str, bool]) -> list[str]:
        """Say which ids may be offered. Returns those that the catalogue does not have."""
        rows, absent = stock_by_row(self._encoded, available)
        with self._live.changing() as records:
            records.stock.report(self.catalog, self._encoded.run.read_at, rows)
        return absent

    def without_unknown(self, filters: Filters) -> tuple[Filters, Unknown]:
        """The filters less the listed ids and values that the catalogue does not have, and those."""
        return without_unknown(self._selector, filters)

    def add(self, items: Sequence[Mapping[str, Any]] = (), outfits: Sequence[Outfit] = ()) -> "Stylist":
        """Take in items, each a row of items.csv with a `photo` or `features`, and outfits of ids."""
        items, outfits, stored = as_list(items), as_list(outfits), self._live.stored
        if items:
            stored = stored.for_run(with_items(stored, items))
        if outfits:
            stored = stored.for_run(with_outfits(stored, outfits))
        self._live.add(stored)
        if items:
            self._start_searches()
        return self

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Store the run. In a folder that it came from, what was added joins whatever is there by now."""
        folder, run = Path(folder), self._live.stored.run
        claim_folder(folder, overwrite)
        with writing(folder):
            claim_folder(folder, overwrite)  # another process may have been quicker
            since = self._folders.get(folder.resolve())
            if since and (folder / MANIFEST).exists():
                merged = with_additions(Run.load(folder, run.model.device.type), run, since)
                merged.save_change(folder, previous=read_manifest(folder).get("previous"))
            else:
                run.save(folder)
            ShopRecords([folder]).take_over(self._live.records)
        self._folders[folder.resolve()] = run.provenance

    @property
    def _selector(self) -> CandidateSelector:
        return self._live.selector

    @property
    def _encoded(self) -> EncodedCatalog:
        return self._selector.encoded

    def _query(self, outfit: Outfit, context: Known, filters: Filters) -> Query:
        selector = self._selector
        return Query.of(selector, selector.encoded.request([outfit], context), filters)
