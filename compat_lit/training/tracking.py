"""A job's logger: any of Lightning's. W&B gets one run per job, offline unless the user asks otherwise."""

import inspect
import io
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from PIL import Image
from pytorch_lightning.loggers import Logger, WandbLogger

from compat_lit.evaluation.evaluation import Evaluation
from compat_lit.reporting.figures import png
from compat_lit.reporting.report import Section, Tile
from data_prep.runtime.errors import InputError, unknown
from data_prep.runtime.files import slug
from data_prep.runtime.settings import build, checked, target_of


@contextmanager
def tracked(
    options: Mapping[str, Any] | None,
    settings: Mapping[str, Any],
    dataset: str,
    evaluation: Evaluation,
    folder: Path,
    sweep: Path | None,
) -> Iterator[Logger | None]:
    """A logger that is closed when the job ends, and marked as failed if the job did."""
    facets = {"dataset_name": dataset, "model_name": settings["model"]["name"], "split": evaluation.split}
    facets |= {
        "protocol": ",".join(evaluation.protocols),
        "k": ",".join(map(str, evaluation.ks)) or "default",
    }
    config, logger = {**settings, **facets}, None
    if options and target_of(options, "logger.") is WandbLogger:
        own = {name: value for name, value in options.items() if name != "_target_"}
        own.setdefault("name", f"{dataset} {settings['label']} seed={settings['seed']}")
        own["group"] = own.get("group") or (sweep and sweep.name)
        logger = _wandb_logger(config, folder, **checked(_wandb_logger, own, "logger."))
    elif options:
        try:
            logger = build(Logger, options, "logger.", save_dir=folder)
        except ImportError:
            raise InputError(
                f"{options['_target_']} lacks its package. Install it, such as tensorboard."
            ) from None
        _never_fatal()(logger.log_hyperparams)(config)
    if logger is None:
        yield None
        return
    for method in ("log_metrics", "save", "finalize"):
        setattr(logger, method, _never_fatal()(getattr(logger, method)))
    failed = True
    try:
        yield logger
        failed = False
    finally:
        logger.finalize("failed" if failed else "success")
        if isinstance(logger, WandbLogger):
            _never_fatal()(logger.experiment.finish)(exit_code=int(failed))


@contextmanager
def _never_fatal() -> Iterator[None]:
    """Tracking never costs a run."""
    try:
        yield
    except Exception as error:
        print(f"The logger failed, and the job goes on without it: {error}", file=sys.stderr)


def log_in() -> None:
    """With the stored key, and never with a prompt."""
    import wandb

    if not wandb.login(prompt=False):
        raise InputError("Going online needs a W&B key. Run `wandb login`, or set WANDB_API_KEY.")


def _wandb_logger(
    config: dict[str, Any], folder: Path, mode: Literal["offline", "online", "disabled"], **options: Any
) -> Logger | None:
    import wandb

    known = inspect.signature(wandb.init).parameters
    if strange := options.keys() - known:
        raise unknown("W&B setting", strange.pop(), known)
    if mode == "online":
        log_in()
    with _never_fatal():
        quiet = wandb.Settings(silent=mode != "online", console="off")
        run = wandb.init(dir=folder, config=config, mode=mode, reinit="create_new", settings=quiet, **options)
        return WandbLogger(experiment=run, save_dir=folder)
    return None


@_never_fatal()
def log_results(logger: Logger | None, results: pd.DataFrame, sections: list[Section]) -> None:
    if results.empty:
        return
    own = results[(results["model"] == results["model"].iloc[0]) & (results["slice"] == "all")]
    keys = own[["protocol", "task", "variant", "metric"]].agg("/".join, axis="columns")
    own = own.assign(key=keys.where(own["split"] == "test", own["split"].map(slug) + "/" + keys))
    at_home = own[own["dataset"] == own["dataset"].iloc[0]]
    figures = {f"on/{row.dataset}/{row.key}/k={row.k}": row.value for row in own.itertuples()}
    figures |= {f"{row.key}/k={row.k}": row.value for row in at_home.itertuples()}
    if isinstance(logger, WandbLogger):
        run = logger.experiment
        run.log(_media(run, results, sections))
        run.summary.update(figures)
        for row in at_home[at_home["k"] != "all"].itertuples():  # as series too, for plots against k
            run.define_metric(row.key, step_metric="context_k")
            run.log({"context_k": int(row.k), row.key: row.value})
    elif logger:
        logger.log_metrics(figures)


def _media(run: Any, results: pd.DataFrame, sections: list[Section]) -> dict[str, Any]:
    import wandb

    def photos(tiles: list[Tile]) -> list[Any]:
        return [wandb.Image(Image.open(io.BytesIO(t.photo)), caption=t.item_id) for t in tiles if t.photo]

    media: dict[str, Any] = {"results": wandb.Table(dataframe=results)}
    # As a file of the run. Otherwise it would be an artifact, which waits for the sync in the home folder.
    media["results"].bind_to_run(run, "results", run.step)
    for section in sections:
        for plot in section.plots:
            title = f"{section.title} {plot.axes[0].get_title()}"
            media[f"plots/{slug(title)}"] = wandb.Image(Image.open(io.BytesIO(png(plot))), caption=title)
        for number, sample in enumerate(section.samples):
            if shown := photos(sample.outfit) + photos(sample.choices):
                media[f"samples/{number}"] = shown
    return media
