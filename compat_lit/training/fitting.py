"""Fit a model with Lightning: resumably, and on any number of processes."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from compat_lit.datamodule import CompatDataModule, has_enough, require_enough_groups
from compat_lit.graph.context import Context
from compat_lit.models.base import build_model
from compat_lit.models.module import CompatModule, module_of
from compat_lit.run import Provenance, Run
from compat_lit.training.callbacks import History
from compat_lit.training.precision import precision_options
from data_prep.catalog import Catalog
from data_prep.outfits import TRAIN
from data_prep.runtime.device import choose_device
from data_prep.runtime.errors import InputError
from data_prep.runtime.settings import Settings, build

TRAINER_DEFAULTS = {
    "max_epochs": -1,
    "log_every_n_steps": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # a sampler gives each process its own batches
    "inference_mode": False,  # DGL's layers cannot run in it
}
REFIT_CALLBACKS = ("progress", "memory")  # the others watch the validation, and a refit has none


def fit(
    catalog: Catalog, settings: Mapping[str, Any], checkpoints: Path, logger: Logger | None = None
) -> Run | None:
    """Train, going on from any checkpoint. Of several processes, only the first gets the Run."""
    device = choose_device(settings["trainer"]["accelerator"])
    pl.seed_everything(settings["seed"], verbose=False)
    network = build_model(settings["model"], catalog)
    if network.needs_training:
        require_enough_groups(catalog)
    network.fit_preprocessing(catalog)
    if not has_enough(catalog, "train", "valid"):
        network.to(device).eval()
        return Run(network, catalog, network.featurize(catalog), Provenance.of(catalog), dict(settings))

    module_type, training = module_of(settings["model"]["training"])
    module, history = module_type(network, catalog, training, settings["seed"]), History()
    if not _train(module, settings["trainer"], settings["callbacks"], history, checkpoints, logger):
        return None
    with torch.no_grad():
        return Run(network, catalog, module.finish(), Provenance.of(catalog), dict(settings), history.checks)


def refit(run: Run, checkpoints: Path) -> Run:
    """The run as it is served: trained on, in one process, with the held-out groups too.

    It keeps the calibration, for which no group is left, and the weights that were tested.
    """
    catalog, network = run.catalog, deepcopy(run.model)
    module_type, training = module_of(run.settings["model"]["training"])
    if not (run.history and module_type.refit_share):
        return run
    everything = replace(catalog, splits=np.full_like(catalog.splits, TRAIN), holdout="")
    module = module_type(network.train(), everything, training, run.settings["seed"] + 1)
    if not catalog.holdout:  # whose items were left out of the orders
        module.inputs = network.linked(run.inputs, Context(catalog.groups, len(catalog)))
    steps = ceil(module_type.refit_share * run.history[-1]["step"])
    options = on_one_process(run) | {
        "max_steps": steps,
        "limit_val_batches": 0,
        "fast_dev_run": False,  # it would validate
        "enable_checkpointing": False,
    }
    callbacks = {name: run.settings["callbacks"].get(name) for name in REFIT_CALLBACKS}
    _train(module, options, callbacks, History(), checkpoints / "refit", None)
    tested = {name: weight.detach().cpu() for name, weight in run.model.named_parameters()}
    return replace(run, model=network, inputs=module.inputs, tested_weights=tested)


def on_one_process(run: Run) -> Settings:
    """The run's settings for the Trainer."""
    one_process = {"accelerator": run.model.device.type, "devices": 1, "num_nodes": 1, "strategy": "auto"}
    return run.settings["trainer"] | one_process


def _train(
    module: CompatModule,
    trainer_settings: Settings,
    callback_settings: Settings,
    history: History,
    checkpoints: Path,
    logger: Logger | None,
) -> bool:
    """Leaves the network with its best weights, ready to score. Returns whether this process is the first."""
    device = choose_device(trainer_settings["accelerator"])
    data = CompatDataModule(module.catalog, module.make_sampler)
    data.setup("fit")  # the usual number of steps follows from the graph

    options: Settings = TRAINER_DEFAULTS | {"default_root_dir": checkpoints.parent} | trainer_settings
    options |= {"accelerator": device.type} | precision_options(options.pop("precision"), device)
    if options.get("max_steps") in (None, -1):
        options["max_steps"] = data.sampler.steps
    callbacks = _callbacks(callback_settings, options, checkpoints)
    last = checkpoints / "last.ckpt"  # one that was cut off lacks the end of its zip file
    with _quietly():
        try:
            trainer = pl.Trainer(**options, callbacks=[history, *callbacks.values()], logger=logger or False)
        except (TypeError, ValueError) as error:
            raise MisconfigurationException(error) from None
        trainer.fit(module, data, ckpt_path=last if is_zipfile(last) else None, weights_only=True)
    if trainer.is_global_zero and (best := getattr(callbacks.get("best"), "best_model_path", None)):
        module.load_state_dict(torch.load(best, "cpu", weights_only=True)["state_dict"])
    module.network.to(device, torch.float32).eval()
    return trainer.is_global_zero


def _callbacks(
    settings: Mapping[str, Any], options: dict[str, Any], checkpoints: Path
) -> dict[str, pl.Callback]:
    """They follow the Trainer's switches. Lightning is then kept from adding any of its own."""
    callbacks = {}
    for name, own in settings.items():
        if own and own.get("patience", 0) is not None:
            folder = {"dirpath": checkpoints} if name in ("best", "last") else {}
            callbacks[name] = build(pl.Callback, own, f"callbacks.{name}.", **folder)
    for switch, kind in (("enable_progress_bar", ProgressBar), ("enable_checkpointing", Checkpoint)):
        if not options.get(switch, True):
            callbacks = {
                name: callback for name, callback in callbacks.items() if not isinstance(callback, kind)
            }
        options[switch] = any(isinstance(callback, kind) for callback in callbacks.values())
    return callbacks


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Lightning's notes and tips, and with its refusals as short errors."""
    disabled = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", "Checkpoint directory|.*LeafSpec|Your `IterableDataset` has")
            yield
    except MisconfigurationException as error:
        raise InputError(f"The trainer.* settings or the callbacks do not work: {error}") from None
    finally:
        logging.disable(disabled)
