"""One training job: prepare, fit, evaluate, and write the run folder."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from filelock import FileLock
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from compat_lit.evaluation.exam import Exam
from compat_lit.evaluation.publish import publish
from compat_lit.fitting import fit
from compat_lit.jobs import slug
from compat_lit.models.base import build_module
from compat_lit.run import MANIFEST, UNFINISHED, Run, claim, is_free, read_manifest, writing
from compat_lit.tracking import tracked
from data_prep.catalog import Catalog
from data_prep.cli import command_line
from data_prep.errors import InputError
from data_prep.files import fingerprint
from data_prep.prepare import prepare
from data_prep.settings import Settings


@dataclass
class Job:
    settings: Settings  # label, seed, model, dataset, backbone, trainer
    exam: Exam
    transfer: Sequence[Settings]  # further data sets to test on
    logger: Settings | None
    out: Path | None
    sweep: Path | None  # the folder of the sweep that `out` is part of
    overwrite: bool

    def run(self) -> None:
        if self.out and self.sweep and (self.out / MANIFEST).exists() and not self.overwrite:
            print(f"{self.out} is already done. Add overwrite=true to run it again.")
            return
        if self.out:
            claim(self.out, self.overwrite)
        build_module(self.settings["model"], "model.", 1)  # refuses a wrong setting before any photo is read
        catalog = prepare(self.settings["dataset"], self.settings["backbone"])
        targets = [prepare(dataset, self.settings["backbone"]) for dataset in self.transfer]
        self.exam.plan(catalog)  # refuses a wrong k before the training, not after it
        folder = self.out or _free_folder(slug(f"{catalog.name}-{self.settings['model']['name']}"))
        key = fingerprint(
            catalog.content_key(), [self.settings[name] for name in ("seed", "model", "trainer")]
        )
        self.settings["training_key"], checkpoints = key, folder / UNFINISHED / key
        if getattr(rank_zero_only, "rank", 0) != 0:
            fit(catalog, self.settings, checkpoints)
            return

        print(catalog.summary(), flush=True)
        with writing(folder), FileLock(self.sweep / f".{key}.lock") if self.sweep else nullcontext():
            claim(folder, self.overwrite)
            checkpoints.mkdir(parents=True, exist_ok=True)
            with tracked(self.logger, self.settings, catalog.name, self.exam, folder, self.sweep) as tracker:
                run = self._trained_before(folder) or self._fit(catalog, checkpoints, tracker)
                outcomes = [self.exam.sit(run, data) for data in (catalog, *targets)]
                run.save(folder, lambda: publish(run, outcomes, folder, tracker))
            shutil.rmtree(folder / UNFINISHED)
        if not self.sweep:
            anchor = catalog.ids[catalog.split("test")[0][0]]
            print(f"Next:    {command_line('compat_lit.recommend', run=folder, outfit=[anchor])}")
            print(f"         {command_line('compat_lit.serve', run=folder)}")

    def _fit(self, catalog: Catalog, checkpoints: Path, tracker: WandbLogger | None) -> Run:
        run = fit(catalog, self.settings, checkpoints, tracker)
        assert run is not None
        return run

    def _trained_before(self, folder: Path) -> Run | None:
        """Jobs of a sweep that differ only in their evaluation share one training."""
        for sibling in (path.parent for path in self.sweep.glob(f"*/{MANIFEST}")) if self.sweep else ():
            with suppress(InputError):
                theirs = read_manifest(sibling)["settings"].get("training_key")
                if sibling != folder and theirs == self.settings["training_key"]:
                    print(f"Reusing the model of {sibling.name}.")
                    return replace(Run.load(sibling), settings=self.settings)
        return None


def _free_folder(name: str) -> Path:
    return next(filter(is_free, (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))))
