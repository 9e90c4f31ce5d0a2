"""Weights & Biases: one run per job, offline unless the user asks otherwise."""

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from PIL import Image
from pytorch_lightning.loggers import WandbLogger

from compat_lit.evaluation.exam import Exam
from compat_lit.evaluation.figures import png
from compat_lit.evaluation.report import Section, Tile
from data_prep.errors import InputError
from data_prep.settings import checked

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or an offline run would still call out


@contextmanager
def tracked(
    logger: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
    dataset: str,
    exam: Exam,
    folder: Path,
    sweep: Path | None,
) -> Iterator[WandbLogger | None]:
    """A W&B run that is closed when the job ends, and marked as failed if the job did."""
    if not logger:
        yield None
        return
    facets = {"dataset_name": dataset, "model_name": settings["model"]["name"]}
    facets |= {"protocol": ",".join(exam.protocols), "k": ",".join(map(str, exam.ks)) or "default"}
    name = f"{dataset} {settings['label']} seed={settings['seed']}"
    logger = {**logger, "group": logger.get("group") or (sweep and sweep.name)}
    options = checked(_start, logger, "logger.")
    if options["mode"] == "online":
        log_in()
    run = None
    with _never_fatal():
        run = _start(name, {**settings, **facets}, folder, **options)
    if run is None:
        yield None
        return
    exit_code = 1
    try:
        yield _Logger(experiment=run, save_dir=folder)
        exit_code = 0
    finally:
        with _never_fatal():
            run.finish(exit_code)


@contextmanager
def _never_fatal() -> Iterator[None]:
    """Tracking never costs a run."""
    try:
        yield
    except Exception as error:
        print(f"W&B failed, and the job goes on without it: {error}", file=sys.stderr)


class _Logger(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with _never_fatal():
            super().log_metrics(metrics, step)


def log_in() -> None:
    """With the stored key, and never with a prompt."""
    import wandb

    if not wandb.login(prompt=False):
        raise InputError("Going online needs a W&B key. Run `wandb login`, or set WANDB_API_KEY.")


def _start(
    name: str,
    config: dict[str, Any],
    folder: Path,
    mode: Literal["offline", "online", "disabled"],
    project: str,
    entity: str | None,
    group: str | None,
) -> Any:
    import wandb

    quiet = wandb.Settings(silent=mode != "online", console="off")
    return wandb.init(
        entity,
        project,
        folder,
        name=name,
        config=config,
        group=group,
        mode=mode,
        reinit="create_new",
        settings=quiet,
    )


@_never_fatal()
def log_results(tracker: WandbLogger | None, results: pd.DataFrame, sections: list[Section]) -> None:
    if tracker is None:
        return
    import wandb

    def photos(tiles: list[Tile]) -> list[Any]:
        return [wandb.Image(Image.open(io.BytesIO(t.photo)), caption=t.item_id) for t in tiles if t.photo]

    run, table = tracker.experiment, wandb.Table(dataframe=results)
    # As a file of the run. Otherwise it would be an artifact, which waits for the sync in the home folder.
    table.bind_to_run(run, "results", run.step)
    logged: dict[str, Any] = {"results": table}
    for section in sections:
        if section.plot:
            key = "plots/" + re.sub(r"\W+", "_", section.title)
            logged[key] = wandb.Image(Image.open(io.BytesIO(png(section.plot))), caption=section.title)
        for number, sample in enumerate(section.samples):
            if shown := photos(sample.outfit) + photos(sample.choices):
                logged[f"samples/{number}"] = shown
    run.log(logged)

    own = results[(results["model"] == results["model"].iloc[0]) & (results["slice"] == "all")]
    for row in own.itertuples():
        key = f"{row.protocol}/{row.task}/{row.variant}/{row.metric}"
        run.summary[f"on/{row.dataset}/{key}/k={row.k}"] = row.value
        if row.dataset != own["dataset"].iloc[0]:
            continue
        run.summary[f"{key}/k={row.k}"] = row.value
        if row.k != "all":  # as a series too, so that a line plot can have k on its x axis
            run.define_metric(key, step_metric="context_k")
            run.log({"context_k": int(row.k), key: row.value})
