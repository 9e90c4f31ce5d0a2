"""One training job: prepare, fit, evaluate, and write the run folder."""

import math
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TypeVar

import torch.distributed
from filelock import FileLock
from pytorch_lightning.loggers import Logger
from pytorch_lightning.loggers.logger import DummyLogger

from compat_lit.datamodule import has_enough
from compat_lit.decisions.approved import has_approved
from compat_lit.decisions.records import ShopRecords
from compat_lit.decisions.store import now
from compat_lit.evaluation.evaluation import Evaluation
from compat_lit.graph.context import Context
from compat_lit.models.base import build_module
from compat_lit.models.module import module_of
from compat_lit.reporting.report import Section
from compat_lit.reporting.results import Results
from compat_lit.rules.constraints import Constraints
from compat_lit.rules.rules import edit_notes
from compat_lit.run import Run
from compat_lit.run_folder import (
    CHECKPOINTS,
    MANIFEST,
    claim_folder,
    is_free,
    manifest_if_any,
    read_manifest,
    writing,
)
from compat_lit.training.approved_looks import with_approved_for_training
from compat_lit.training.fitting import fit, refit
from compat_lit.training.tracking import log_results, tracked
from data_prep.catalog import RULES_FILE, Catalog
from data_prep.prepare import prepare
from data_prep.runtime.cli import command_line, is_first_process
from data_prep.runtime.device import choose_device
from data_prep.runtime.files import fingerprint, scratch, slug
from data_prep.runtime.memory import make_room_for
from data_prep.runtime.settings import Settings

T = TypeVar("T")


@dataclass
class Job:
    settings: Settings  # label, seed, model, dataset, backbone, trainer, callbacks, refit
    evaluation: Evaluation
    transfer: Sequence[Settings]  # further data sets to test on
    logger: Settings | None
    out: Path | None
    sweep: Path | None  # the folder of the sweep that `out` is part of
    launch: str  # the same for all jobs of one command
    overwrite: bool
    earlier_run: Path | None  # whose decisions this one takes over, besides those of the catalogue folder
    # For the report of a single job, on the run as it is served.
    served_sections: Callable[[Run], list[Section]]

    def run(self) -> float:
        """The best validation score."""
        if self.out and not self.sweep:
            claim_folder(self.out, self.overwrite)
        # Wrong settings are refused before any photo is read.
        build_module(self.settings["model"], "model.", 1)
        module_of(self.settings["model"]["training"])
        self.accelerator = choose_device(self.settings["trainer"]["accelerator"]).type
        backbone = self.settings["backbone"]
        decisions, self.read_at = self._earlier_records().decisions, now()
        catalog = prepare(
            self.settings["dataset"], backbone, self.accelerator, processes=max(1, self._processes())
        )
        catalog = with_approved_for_training(catalog, decisions)
        targets = [prepare(dataset, backbone, self.accelerator, like=catalog) for dataset in self.transfer]
        make_room_for(len(catalog))
        self.evaluation.plan(catalog)  # refuses a wrong k before the training, not after it
        Constraints(catalog)  # and wrong rules
        self.folder = self.out or _free_folder(slug(f"{catalog.name}-{self.settings['model']['name']}"))
        self.keys = self._keys(catalog, targets)
        self.checkpoints = self.folder / f"{CHECKPOINTS}-{self.keys['training']}"
        try:
            if is_first_process():
                self._lead(catalog, targets)
            else:
                self._follow(catalog)
        finally:  # after a failure too, or the processes would be out of step in the next job
            checks = manifest_if_any(self.folder).get("history", [])
            score = max((check["valid"] for check in checks), default=math.nan)
            if self.sweep:
                score = _from_first_process(score)
        return score

    def _lead(self, catalog: Catalog, targets: list[Catalog]) -> None:
        with ExitStack() as stack:
            trains = False
            try:
                if self._is_done():
                    print(f"{self.folder} is already done. Add overwrite=true to run it again.")
                    return
                stack.enter_context(writing(self.folder))
                if (
                    self.sweep
                ):  # so that of the jobs that can share a training, one trains and the others wait
                    stack.enter_context(FileLock(self.sweep / f".{self.keys['training']}.lock"))
                claim_folder(self.folder, self._may_write())
                sibling = self._sibling()
                trains = sibling is None
            finally:
                _from_first_process(trains)

            print(catalog.summary(), flush=True)
            self.checkpoints.mkdir(parents=True, exist_ok=True)
            logger = stack.enter_context(
                tracked(self.logger, self.settings, catalog.name, self.evaluation, self.folder, self.sweep)
            )
            run = self._reuse(sibling, catalog) if sibling else self._fit(catalog, logger)
            results = self._results(run, targets)
            run = self._to_serve(run)
            if not self.sweep:
                *first, training = results.sections
                results = replace(results, sections=[*first, *self.served_sections(run), training])
            with scratch(self.folder) as draft:
                results.write(draft)
                run.save(self.folder, self.keys)
                records = ShopRecords.of(self.settings["dataset"], self.folder)
                records.take_over(self._earlier_records())
                records.stock.note_changes(catalog, self.read_at)
                for path in list(draft.iterdir()):
                    path.replace(self.folder / path.name)
            any_key = "[0-9a-f]" * len(self.keys["training"])
            for checkpoints in list(self.folder.glob(f"{CHECKPOINTS}-{any_key}")):
                shutil.rmtree(checkpoints)
            log_results(logger, results.headline, results.sections)
        results.show(self.folder, self.folder)
        if not self.sweep:
            anchor = catalog.ids[catalog.groups.members[0] if len(catalog.groups) else 0]
            print(f"Rules:   {self.folder / RULES_FILE}", *edit_notes(self.folder), sep="\n")
            print(f"Next:    {command_line('compat_lit.recommend', run=self.folder, outfit=[anchor])}")
            print(f"         {command_line('compat_lit.serve', run=self.folder)}")

    def _processes(self) -> int:
        """Those that Lightning will start, but only after the features are made. A launcher's run already."""
        devices = self.settings["trainer"]["devices"]
        if "LOCAL_RANK" in os.environ or "SLURM_PROCID" in os.environ:
            return 1
        if devices in ("auto", -1):
            return torch.cuda.device_count() if self.accelerator == "cuda" else 1
        return len(devices) if isinstance(devices, list) else devices if isinstance(devices, int) else 1

    def _earlier_records(self) -> ShopRecords:
        if self.earlier_run:
            read_manifest(self.earlier_run)
        return ShopRecords.of(self.settings["dataset"], *filter(None, [self.out, self.earlier_run]))

    def _results(self, run: Run, targets: list[Catalog]) -> Results:
        split, every = self.evaluation.split, (run.catalog, *targets)
        testable = [data for data in every if has_enough(data, split) and not has_approved(data, split)]
        if not testable:
            return Results.untested(run)
        return Results.of(run, [self.evaluation.run(run, data) for data in testable])

    def _to_serve(self, run: Run) -> Run:
        if self.settings["refit"]:
            run = refit(run, self.checkpoints)
        everything = Context(run.catalog.groups, len(run.catalog))
        return replace(run, inputs=run.model.linked(run.inputs, everything), read_at=self.read_at)

    def _follow(self, catalog: Catalog) -> None:
        """Train when the first process does. Until they have met, nothing is written that could mislead."""
        if torch.distributed.is_initialized():
            trains = _from_first_process(False)
        else:
            trains = not self._is_done() and self._may_write() and self._sibling() is None
        if trains:
            fit(catalog, self.settings, self.checkpoints, DummyLogger() if self.logger else None)

    def _keys(self, catalog: Catalog, targets: list[Catalog]) -> dict[str, str]:
        """What the weights and the results rest on."""
        settings = self.settings
        trainer = {key: value for key, value in settings["trainer"].items() if key != "enable_progress_bar"}
        callbacks = {key: value for key, value in settings["callbacks"].items() if key != "progress"}
        tested = [(c.name, c.origin, c.content_key, c.questions_key, c.variants) for c in (catalog, *targets)]
        return {
            "training": fingerprint(
                catalog.content_key, catalog.rules, settings["seed"], settings["model"], trainer, callbacks
            ),
            "results": fingerprint(settings["label"], settings["refit"], str(self.evaluation), tested),
            "launch": self.launch,
        }

    def _is_done(self) -> bool:
        stored = _job_in(self.folder)
        same = all(stored.get(name) == self.keys[name] for name in ("training", "results"))
        return bool(self.sweep) and not self.overwrite and same and (self.folder / "details.csv").exists()

    def _may_write(self) -> bool:
        """A sweep replaces its own outdated job, but not a run that was updated or added to since."""
        return self.overwrite or is_free(self.folder) or bool(self.sweep and _job_in(self.folder))

    def _sibling(self) -> Path | None:
        """A job of the sweep with the same training. With `overwrite`, only one that this command trained."""
        names = ("training", "launch") if self.overwrite else ("training",)
        for path in sorted(self.sweep.glob(f"*/{MANIFEST}")) if self.sweep else ():
            stored = _job_in(path.parent)
            if all(stored.get(name) == self.keys[name] for name in names):
                return path.parent
        return None

    def _reuse(self, sibling: Path, catalog: Catalog) -> Run:
        print(f"Reusing the model of {sibling.name}.")
        run = Run.load(sibling, self.accelerator).as_tested()
        return replace(run, catalog=replace(catalog, features=run.catalog.features), settings=self.settings)

    def _fit(self, catalog: Catalog, logger: Logger | None) -> Run:
        run = fit(catalog, self.settings, self.checkpoints, logger)
        assert run is not None
        return run


def _job_in(folder: Path) -> dict[str, str]:
    return manifest_if_any(folder).get("job") or {}


def _from_first_process(value: T) -> T:
    """Under DDP, every process runs every job of a sweep, and they stay connected between jobs."""
    shared = [value]
    if torch.distributed.is_initialized():
        torch.distributed.broadcast_object_list(shared)
    return shared[0]


def _free_folder(name: str) -> Path:
    return next(filter(is_free, (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))))
