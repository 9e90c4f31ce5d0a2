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
from compat_lit.advice.export import all_suggestions, write_suggestions
from compat_lit.advice.scene import Item, New, Outfit, Scene, Stage, Wardrobe, as_list
from compat_lit.advice.shapes import Shapes
from compat_lit.advice.shelf import Filters, Shelf
from compat_lit.advice.showroom import Showroom
from compat_lit.models.baselines import popularity
from compat_lit.models.scorer import Scorer
from compat_lit.run import Provenance, Run
from compat_lit.run_folder import MANIFEST, claim_folder, read_manifest, writing
from data_prep.catalog import Catalog
from data_prep.errors import InputError
from data_prep.groups import Groups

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
        self._stage = Stage(run)
        self._shelf = Shelf(self._stage)
        self._shapes = Shapes(run.catalog.groups, self._shelf.coded("category")[0])
        self.showroom = Showroom(self._shelf)
        self._stage.encoded(True)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Stylist":
        run = Run.load(Path(folder))
        stylist = cls(run)
        stylist._folders[Path(folder).resolve()] = run.provenance
        return stylist

    @property
    def catalog(self) -> Catalog:
        return self._stage.catalog

    def embed(self, item: Item) -> New:
        """A photo as features and a likely category, to stand for it in later calls at less cost."""
        guest = self._stage.guests([item])
        return New(guest.features[0], New.of(item).name, guest.items["category"].iat[0])

    def score(self, outfits: Sequence[Outfit], context: Wardrobe = True) -> np.ndarray:
        """For each outfit of two or more items, the probability that it is real and not shuffled."""
        scene = self._stage.scene(as_list(outfits), context)
        return _probabilities(scene, scene.outfits)

    def rank(self, outfit: Outfit, candidates: Outfit, context: Wardrobe = True) -> pd.DataFrame:
        """The candidates that are not in the outfit, as (item_id, score), best first."""
        scene = self._stage.scene([outfit], context, candidates)
        nodes, offered = scene.outfits
        pool = np.setdiff1d(offered, nodes)
        scorer, query = _asking(scene, nodes)
        scores = scorer.score(query, pool[None])[0] if len(pool) else np.zeros(0)
        order = np.argsort(-scores, kind="stable")
        return _ranking(scene, pool[order], scores[order])

    def complete(
        self,
        outfit: Outfit,
        category: str | Sequence[str] | None = None,
        top: int = 10,
        *,
        context: Wardrobe = True,
        **filters: Unpack[Filters],
    ) -> pd.DataFrame:
        """The best additions from the whole catalogue, as (item_id, score), best first.

        Several categories take turns: each one's best, then each one's second. With no `category`,
        `allow` or `where`, they are those that the outfit lacks. An empty outfit gets the most used items.
        """
        scene = self._stage.scene([outfit], context)
        nodes, shelf = scene.outfits[0], self._shelf
        permitted = self._permitted(scene, nodes, filters)
        if names := dict.fromkeys(as_list(category)):
            pools = [shelf.pool(shelf.code("category", name), permitted) for name in names]
        elif filters.get("allow") is not None or filters.get("where"):
            pools = [np.flatnonzero(permitted)]
        else:
            pools = [shelf.pool(code, permitted) for code in self._lacking(scene, nodes)]
        return self._best(scene, nodes, pools, top)

    def suggest(
        self, outfit: Outfit, top: int = 10, *, context: Wardrobe = True, **filters: Unpack[Filters]
    ) -> dict[str, pd.DataFrame]:
        """`complete` for each category that the outfit lacks, the most usual first."""
        scene, names = self._stage.scene([outfit], context), list(self._shelf.categories)
        nodes = scene.outfits[0]
        permitted = self._permitted(scene, nodes, filters)
        return {
            names[code]: self._best(scene, nodes, [self._shelf.pool(code, permitted)], top)
            for code in self._lacking(scene, nodes)
        }

    def looks(
        self, outfit: Outfit, count: int = 3, *, context: Wardrobe = True, **filters: Unpack[Filters]
    ) -> pd.DataFrame:
        """Up to `count` whole outfits around these items, as (items, score). No added item is used twice."""
        _require_positive("count", count)
        scene, rng = self._stage.scene([outfit], context), np.random.default_rng(0)
        permitted = self._permitted(scene, scene.outfits[0], filters).copy()
        rows: list[tuple[list[str], float]] = []
        while len(rows) < count and (looks := self._round_of_looks(scene, permitted, rng)):
            scores = _probabilities(scene, looks)
            rows += [(scene.ids(looks[n]), scores[n]) for n in np.argsort(-scores, kind="stable")]
        return pd.DataFrame(rows[:count], columns=["items", "score"]).astype({"score": float})

    def explain(
        self, outfit: Outfit, top: int = 5, *, context: Wardrobe = True, **filters: Unpack[Filters]
    ) -> Explanation:
        scene = self._stage.scene([outfit], context)
        nodes = scene.outfits[0]
        pairs = [np.array(pair) for pair in combinations(nodes, 2)]
        score, *pair_scores = _probabilities(scene, [nodes, *pairs])
        fits = scene.scorer.fits(Groups.from_lists([nodes]))
        worst = nodes[fits.argmin()]
        (category,) = scene.column("category", [worst])
        in_catalogue = scene.ids([worst]) if worst < len(self.catalog) else []
        filters["block"] = [*as_list(filters.get("block")), *in_catalogue]
        rest = nodes[nodes != worst]
        pool = self._shelf.pool(self._shelf.code("category", category), self._permitted(scene, rest, filters))
        items = pd.DataFrame(
            {"item_id": scene.ids(nodes), "category": scene.column("category", nodes), "fit": fits}
        )
        pair_table = pd.DataFrame(map(scene.ids, pairs), columns=["item_a", "item_b"]).assign(
            score=pair_scores
        )
        return Explanation(
            float(score),
            items.sort_values("fit", kind="stable", ignore_index=True),
            pair_table.sort_values("score", ascending=False, ignore_index=True),
            scene.ids([worst])[0],
            self._best(scene, rest, [pool], top),
        )

    def support(self, outfit: Outfit, suggestion: Item, top: int = 5) -> pd.DataFrame:
        """Known outfits with the suggestion and items of this outfit, as (outfit_id, shared, items)."""
        _require_positive("top", top)
        scene = self._stage.scene([outfit, [suggestion]])
        nodes, (node,) = scene.outfits
        known = scene.context.memberships[node]
        outfits = scene.context.outfits.take(known)
        shared = outfits.sum(np.isin(outfits.members, nodes[nodes != node])).astype(int)
        best = [place for place in np.argsort(-shared, kind="stable")[:top] if shared[place]]
        members = [scene.ids(outfits[place]) for place in best]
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
        write_suggestions(all_suggestions(self._shelf, top, category, filters), Path(path), overwrite)

    def add(self, items: Sequence[Mapping[str, Any]] = (), outfits: Sequence[Outfit] = ()) -> "Stylist":
        """Take in items, each a row of items.csv with a `photo` or `features`, and outfits of ids."""
        items, outfits = as_list(items), as_list(outfits)
        stage = Stage(with_items(self._stage, items)) if items else self._stage
        self._serve(with_outfits(stage, outfits) if outfits else stage.run)
        return self

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Store the run. In a folder that it came from, what was added joins whatever is there by now."""
        folder, run = Path(folder), self._stage.run
        claim_folder(folder, overwrite)
        with writing(folder):
            claim_folder(folder, overwrite)  # another process may have been quicker
            since = self._folders.get(folder.resolve())
            if since and (folder / MANIFEST).exists():
                merged = with_additions(Run.load(folder), run, since)
                merged.save_change(folder, previous=read_manifest(folder).get("previous"))
            else:
                run.save(folder)
        self._folders[folder.resolve()] = run.provenance

    def _categories(self, scene: Scene, nodes: np.ndarray) -> list[int]:
        return [self._shelf.categories[name] for name in scene.column("category", nodes)]

    def _lacking(self, scene: Scene, nodes: np.ndarray) -> list[int]:
        return self._shapes.lacking(frozenset(self._categories(scene, nodes)))

    def _permitted(self, scene: Scene, nodes: np.ndarray, filters: Filters) -> np.ndarray:
        return self._shelf.matching(
            scene, nodes, as_list(filters.get("match")), self._shelf.permitted(filters)
        )

    def _best(self, scene: Scene, nodes: np.ndarray, pools: list[np.ndarray], top: int) -> pd.DataFrame:
        """The pools take turns."""
        _require_positive("top", top)
        found = [self._shelf.best(*_asking(scene, nodes), pool, top) for pool in pools]
        rows = np.concatenate([best.members for best, _ in found])
        scores = np.concatenate([scores for _, scores in found])
        if len(found) > 1:
            turns = np.argsort(np.concatenate([np.arange(len(s)) for _, s in found]), kind="stable")
            first_of_product = np.unique(self._shelf.products[rows[turns]], return_index=True)[1]
            turns = turns[np.sort(first_of_product)][:top]
            rows, scores = rows[turns], scores[turns]
        return _ranking(scene, rows, scores)

    def _round_of_looks(
        self, scene: Scene, permitted: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The items that they add are struck from `permitted`."""
        start, looks = scene.outfits[0], []
        for _ in range(TRIES_PER_ROUND):
            look, categories = start, self._shapes.draw(self._categories(scene, start), rng)
            for category in categories:
                best, _ = self._shelf.best(*_asking(scene, look), self._shelf.pool(category, permitted), 1)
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


def _asking(scene: Scene, nodes: np.ndarray) -> tuple[Scorer, Groups]:
    """Who is asked about this outfit, and what. With nothing to go with, the most used items are best."""
    if len(nodes):
        return scene.scorer, Groups.from_sizes([len(nodes)], nodes)
    return popularity(scene.catalog, scene.context), Groups.from_lists([[scene.context.size]])


def _probabilities(scene: Scene, outfits: list[np.ndarray]) -> np.ndarray:
    if short := [outfit for outfit in outfits if len(outfit) < 2]:
        raise InputError(
            f"An outfit needs two different items to be scored, and {scene.ids(short[0])} has fewer."
        )
    return scene.scorer.outfits(Groups.from_lists(outfits)) if outfits else np.zeros(0)


def _ranking(scene: Scene, nodes: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {"item_id": pd.array(scene.ids(nodes), "str"), "score": scores.astype(float)}, copy=False
    )
