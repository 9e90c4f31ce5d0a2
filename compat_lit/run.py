"""A trained model with its items, and its files in a run folder: self-contained and free of pickles."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from compat_lit.migrations import from_format_1
from compat_lit.models.base import Inputs, Model, build_module
from compat_lit.run_folder import Manifest, checked_state, read_current, write_state
from data_prep.catalog import Catalog
from data_prep.outfits import ADDED, group_keys
from data_prep.runtime.device import choose_device

ADDED_PREFIX = "added-"  # of the id of an outfit from `Stylist.add`


@dataclass(frozen=True)
class Provenance:
    """What an update cannot read from the catalogue folder. Outfits go by their `group_keys`."""

    added_items: np.ndarray  # the rows that came from `Stylist.add`, and that no update has listed since
    added_groups: np.ndarray  # likewise, outfits
    split_groups: np.ndarray  # the outfits that the training had, in order, even if they have gone since
    splits: np.ndarray  # and their splits

    @property
    def additions(self) -> int:
        return len(self.added_items) + len(self.added_groups)

    @classmethod
    def of(cls, catalog: Catalog) -> "Provenance":
        """As far as a catalogue shows it: all of it after training, and most of it in a format-1 run."""
        keys, later = group_keys(catalog), catalog.splits == ADDED
        without_photo = (catalog.items["digest"] == "") & bool(catalog.backbone)
        added = later & catalog.group_ids.str.startswith(ADDED_PREFIX)
        return cls(np.flatnonzero(without_photo), keys[added], keys[~later], catalog.splits[~later])


@dataclass(frozen=True)
class Run:
    model: Model
    catalog: Catalog
    inputs: Inputs
    provenance: Provenance
    settings: dict[str, Any]  # label, seed, model, dataset, backbone, trainer, callbacks
    history: list[dict[str, float]] = field(default_factory=list)

    def save(self, folder: Path, job: dict[str, str] | None = None) -> None:
        """Write the run in place of any that is there. The caller holds `writing(folder)`.

        `job` names what a training job made it from, so that a sweep can tell that it is up to date.
        """
        write_state(folder, self._write, self._facts | {"job": job}, previous=None, replaces_model=True)

    def save_change(self, folder: Path, previous: Manifest | None) -> None:
        """The same for a run that was loaded from this folder. An undo will go back to `previous`."""
        write_state(folder, self._write, self._facts, previous, replaces_model=False)

    @classmethod
    def load(cls, folder: Path, accelerator: str = "auto") -> "Run":
        return read_current(folder, lambda manifest: cls.read(folder, manifest, accelerator))

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, accelerator: str) -> "Run":
        state, settings = checked_state(folder, manifest), manifest["settings"]
        catalog = Catalog.load(state)
        weights = safetensors.torch.load_file(state / "weights.safetensors")
        stored = [state / name for name in manifest["files"] if name.startswith("input-")]
        inputs = {path.stem.removeprefix("input-"): np.load(path) for path in stored}
        if manifest["format"] == 1:
            settings, weights, inputs = from_format_1(settings, weights, inputs)
            provenance = Provenance.of(catalog)
        else:
            provenance = Provenance(**safetensors.numpy.load_file(state / "provenance.safetensors"))
        with torch.random.fork_rng([]):  # the first weights are replaced, and the caller's seed is not ours
            model = build_module(settings["model"], "model.", catalog.features.shape[1])
        model.load_state_dict(weights)
        model = model.to(choose_device(accelerator)).eval()
        return cls(
            model, catalog, inputs or model.featurize(catalog), provenance, settings, manifest["history"]
        )

    @property
    def _facts(self) -> Manifest:
        return {"settings": self.settings, "history": self.history}

    def _write(self, state: Path) -> None:
        self.catalog.save(state)
        weights = {name: value.cpu() for name, value in self.model.state_dict().items()}
        (state / "weights.safetensors").write_bytes(safetensors.torch.save(weights))
        (state / "provenance.safetensors").write_bytes(safetensors.numpy.save(vars(self.provenance)))
        for name, array in self.inputs.items():
            if array is not self.catalog.features:
                np.save(state / f"input-{name}.npy", array)
