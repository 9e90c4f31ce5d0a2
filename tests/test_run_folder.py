"""Adds, saves, updates, undos, loads, exports and kills in any order, against a model in plain sets."""

import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from compat_lit import Stylist
from compat_lit.run import Run
from data_prep.outfits import ADDED
from tests.support import command, files_of

DISK_CHANGES = ("mkdir", "rename", "replace", "rmdir", "unlink", "fsync")
kills = st.none() | st.integers(0, 1000)


@contextmanager
def moments(folder, copies):
    """Copies of the folder before each change to the disk: what a kill at that moment would leave."""
    found, busy = [], []

    def watched(call):
        def copying(*arguments, **options):
            if not busy:
                busy.append(True)
                found.append(copies / str(len(found)))
                if folder.exists():
                    shutil.copytree(folder, found[-1])
                busy.pop()
            return call(*arguments, **options)

        return copying

    with ExitStack() as stack:
        for name in DISK_CHANGES:
            stack.enter_context(patch.object(os, name, watched(getattr(os, name))))
        yield found


@dataclass(frozen=True)
class Content:
    """What a run holds, less what was added to it."""

    on_offer: frozenset
    outfits: frozenset


def outfits_of(catalog):
    return [frozenset(catalog.ids[outfit]) for outfit in catalog.groups]


class Shop(RuleBasedStateMachine):
    def __init__(self, shop, trained):
        super().__init__()
        self.home = Path(tempfile.mkdtemp(dir=trained.parent))
        self.run, self.folder = shutil.copytree(trained, self.home / "run"), self.home / "shop"
        self.folder.mkdir()
        (self.run / "state-3").mkdir()
        (self.run / "state-3/items.parquet").write_text("the user's own")
        catalog = Run.load(self.run).catalog
        self.items = pd.read_csv(shop / "items.csv", dtype=str)
        self.features, self.vector = dict(np.load(shop / "features.npz")), np.float32(catalog.features[0])
        self.splits = dict(zip(outfits_of(catalog), catalog.splits, strict=True))
        self.listed = Content(frozenset(catalog.ids[catalog.items["available"]]), frozenset(self.splits))
        self.before_update = None
        self.saved = Content(frozenset(), frozenset())
        self.stylists = [[Stylist.load(self.run), self.saved] for _ in range(2)]  # and what each has added
        self.numbers = count()

    def teardown(self):
        shutil.rmtree(self.home)

    def update_command(self, setting):
        command("compat_lit.update", f"run={self.run}", setting)

    def holds(self, listed, saved):
        catalog = Run.load(self.run).catalog
        splits = dict(zip(outfits_of(catalog), catalog.splits, strict=True))
        return (
            set(catalog.ids[catalog.items["available"]]) == listed.on_offer | saved.on_offer
            and splits
            == {outfit: self.splits.get(outfit, ADDED) for outfit in listed.outfits | saved.outfits}
            and len(splits) == len(catalog.groups)
        )

    def change(self, action, kill):
        """Whether the change took effect. After a kill it either has, whole, or has not."""
        if kill is None:
            action()
            names = [path.name for path in self.run.iterdir()]
            assert not [name for name in names if name.startswith(".") and name != ".lock"]
            assert sum(name.startswith("state-") for name in names) <= 3
            return True
        manifest = (self.run / "run.json").read_bytes()
        with tempfile.TemporaryDirectory(dir=self.home) as copies:
            with moments(self.run, Path(copies)) as found:
                action()
            shutil.rmtree(self.run)
            found[kill % len(found)].rename(self.run)
        return (self.run / "run.json").read_bytes() != manifest

    @rule(who=st.integers(0, 1), partner=st.integers(-3, 3))
    def add(self, who, partner):
        stylist, added = self.stylists[who]
        item, partner = f"mine-{next(self.numbers)}", stylist.catalog.ids[partner]
        stylist.add([{"item_id": item, "features": self.vector}], [[item, partner]])
        self.stylists[who][1] = Content(added.on_offer | {item}, added.outfits | {frozenset([item, partner])})

    @rule(who=st.integers(0, 1), kill=kills)
    def save(self, who, kill):
        stylist, added = self.stylists[who]
        known = dict(stylist._folders)
        if self.change(lambda: stylist.save(self.run, overwrite=True), kill):
            self.saved = Content(self.saved.on_offer | added.on_offer, self.saved.outfits | added.outfits)
        if kill is not None:  # it did not get to its end, and may be asked again
            stylist._folders = known

    @rule(seed=st.integers(0, 5), kill=kills)
    def update(self, seed, kill):
        rng, new = np.random.default_rng(seed), f"week-{seed}"
        items = pd.concat(
            [self.items[rng.random(len(self.items)) > 0.03], self.items[:1].assign(item_id=new)]
        )
        items.loc[rng.random(len(items)) < 0.03, "available"] = "0"
        outfits = [outfit for outfit in self.splits if rng.random() > 0.05] + [frozenset([new, "red-1-3"])]
        rows = [(number, item) for number, outfit in enumerate(outfits) for item in sorted(outfit)]
        items.to_csv(self.folder / "items.csv", index=False)
        pd.DataFrame(rows, columns=["outfit_id", "item_id"]).to_csv(self.folder / "outfits.csv", index=False)
        ids, features = self.features["item_id"], self.features["features"]
        np.savez(self.folder / "features.npz", item_id=[*ids, new], features=[*features, self.vector])
        listed = Content(frozenset(items.query("available == '1'")["item_id"]), frozenset(outfits))
        if self.change(lambda: self.update_command(f"dataset.dir={self.folder}"), kill):
            self.before_update = self.before_update if listed == self.listed else self.listed
            self.listed = listed

    @precondition(lambda self: self.before_update)
    @rule(kill=kills)
    def undo(self, kill):
        if self.change(lambda: self.update_command("undo=true"), kill):
            self.listed, self.before_update = self.before_update, None

    @rule(who=st.integers(0, 1))
    def load(self, who):
        self.stylists[who] = [Stylist.load(self.run), replace(self.saved)]

    @rule()
    def export(self):
        Stylist.load(self.run).export(self.home / "all.csv", top=200, category="Tops")
        table = pd.read_csv(self.home / "all.csv")
        assert self.saved.on_offer <= set(table["suggestion"]) <= self.listed.on_offer | self.saved.on_offer

    @invariant()
    def nothing_is_lost(self):
        assert self.holds(self.listed, self.saved)
        assert files_of(self.run / "state-3") == {"items.parquet": b"the user's own"}


def test_no_order_of_changes_and_kills_loses_anything(shop, features_run):
    examples = int(os.environ.get("COMPAT_LIT_TEST_EXAMPLES", 12))
    quick = settings(
        max_examples=examples, stateful_step_count=15, phases=[Phase.generate]
    )  # shrinking is slow
    run_state_machine_as_test(lambda: Shop(shop, features_run), settings=quick)


def test_a_first_save_that_is_killed_at_any_moment_is_whole_or_can_be_repeated(features_run, tmp_path):
    stylist = Stylist.load(features_run)
    with moments(tmp_path / "run", tmp_path) as found:
        stylist.save(tmp_path / "run")
    assert sum(bool(list(left.glob("state-*"))) and not (left / "run.json").exists() for left in found) > 0
    for left in found:
        if not (left / "run.json").exists():
            stylist.save(left)
        assert len(Run.load(left).catalog) == 128 and len(list(left.glob("state-*"))) == 1
