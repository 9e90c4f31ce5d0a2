"""A trained model with its items, and its files in a run folder: self-contained and free of pickles."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from compat_lit.decisions.approved import is_approved
from compat_lit.graph.context import Context
from compat_lit.migrations import from_format_1
from compat_lit.models.base import Inputs, Model, build_model
from compat_lit.models.encoding import Encoding, from_arrays
from compat_lit.models.rows import Table
from compat_lit.rules.constraints import Constraints
from compat_lit.run_folder import Manifest, checked_state, read_current, state_name, write_state
from data_prep.catalog import Catalog
from data_prep.catalog_files import load_catalog, save_catalog
from data_prep.matrix import stored_part, with_more_rows
from data_prep.outfits import ADDED, group_keys
from data_prep.runtime.device import choose_device

ADDED_PREFIX = "added-"  # of the id of an outfit from `Stylist.add`
USUAL_FEWEST = 15  # outfits, with which the usual split has enough to train and test on
INPUT, ENCODING = "input-", "encoding-"  # of a file's name, before that of its array
TESTED = "tested-weights.safetensors"


@dataclass(frozen=True)
class Provenance:
    """What an update cannot read from the catalogue folder. Outfits go by their `group_keys`."""

    added_items: np.ndarray  # the rows that came from `Stylist.add`, and that no update has listed since
    added_groups: np.ndarray  # likewise outfits, and the approved looks that the training had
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
        added = (later & catalog.group_ids.str.startswith(ADDED_PREFIX)) | is_approved(catalog)
        return cls(np.flatnonzero(without_photo), keys[added], keys[~later], catalog.splits[~later])


@dataclass(frozen=True)
class Run:
    model: Model
    catalog: Catalog
    inputs: Inputs
    provenance: Provenance
    settings: dict[str, Any]  # label, seed, model, dataset, backbone, trainer, callbacks
    history: list[dict[str, float]] = field(default_factory=list)
    # After a refit, the weights from before it, which have not seen the held-out groups.
    tested_weights: dict[str, Tensor] = field(default_factory=dict)
    read_at: int = 0  # when the catalogue's files were read, in microseconds since 1970
    state: str = ""  # the `state_name` that it was read from

    @property
    def basis(self) -> str:
        """What its suggestions rest on, in plain words."""
        catalog, kinds = self.catalog, self.catalog.block_kinds
        sources = ["photos"] * (kinds != ["words"]) + ["words"] * ("words" in kinds)
        features = " and ".join(sources) if catalog.backbone else "features"
        count, word = len(catalog.groups), catalog.group_word
        known = f"{count:,} known {word if count > 1 else word.removesuffix('s')}"
        known = known if count else f"no known {word}"
        if len(catalog.baskets) and "bought_index" in self.inputs:
            known = f"{len(catalog.baskets):,} orders and {known}"
        if self.history:
            return f"Suggestions rest on the items' {features}, and on {known}."
        training = "again" if count >= USUAL_FEWEST else f"with about {USUAL_FEWEST} {word}"
        return (
            f"Suggestions rest on how alike the items' {features} are, and on {known}. Nothing is learned, "
            f"and an outfit gets no probability, until the run is trained {training}."
        )

    @cached_property
    def encoding(self) -> Encoding:
        """With every known outfit as context. It is stored with the run, and mapped from disk."""
        return self.model.encoding(self.inputs, Context(self.catalog.groups, len(self.catalog)))

    def inputs_with(self, new: Catalog) -> Inputs:
        """With rows for these items after its own."""
        own = self.model.featurize(new, self.inputs)
        return {name: with_more_rows(known, own[name]) for name, known in self.inputs.items()}

    def with_catalog(self, catalog: Catalog, inputs: Inputs) -> "Run":
        """For further items or other outfits. Only what that changes is encoded again."""
        change = self.encoding.context.with_outfits(catalog.groups, len(catalog))
        run = replace(self, catalog=catalog, inputs=self.model.linked(inputs, change.context))
        vars(run)["encoding"] = self.model.reencoded(self.encoding, run.inputs, change, is_lasting=True)
        return run

    def with_provenance(self, **changes: np.ndarray) -> "Run":
        run = replace(self, provenance=replace(self.provenance, **changes))
        vars(run)["encoding"] = self.encoding
        return run

    def as_tested(self) -> "Run":
        """With a model and inputs that know only the training groups."""
        model = self.model
        if self.tested_weights:
            model = deepcopy(model)
            model.load_state_dict(self.tested_weights, strict=False)
        inputs = model.linked(self.inputs, Context(self.catalog.split("train"), len(self.catalog)))
        return replace(self, model=model, inputs=inputs, tested_weights={})

    def save(self, folder: Path, job: dict[str, str] | None = None) -> None:
        """Write the run in place of any that is there. The caller holds `writing(folder)`.

        `job` names what a training job made it from, so that a sweep can tell that it is up to date.
        """
        rules = Constraints(self.catalog).rules
        write_state(folder, self._write, self._facts | {"job": job}, previous=None, replaces_model=True)
        rules.write(folder)

    def save_change(self, folder: Path, previous: Manifest | None) -> None:
        """The same for a run that was loaded from this folder. An undo will go back to `previous`."""
        rules = Constraints(self.catalog).rules
        write_state(folder, self._write, self._facts, previous, replaces_model=False)
        rules.write(folder)

    @classmethod
    def load(cls, folder: Path, accelerator: str = "auto") -> "Run":
        return read_current(folder, lambda manifest: cls.read(folder, manifest, accelerator))

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, accelerator: str) -> "Run":
        state, settings = checked_state(folder, manifest), manifest["settings"]
        catalog = load_catalog(state)
        weights = safetensors.torch.load_file(state / "weights.safetensors")
        inputs, encoded = (_mapped(state, manifest, prefix) for prefix in (INPUT, ENCODING))
        if manifest["format"] == 1:
            settings, weights, inputs = from_format_1(settings, weights, inputs)
            provenance = Provenance.of(catalog)
        else:
            provenance = Provenance(**safetensors.numpy.load_file(state / "provenance.safetensors"))
        with torch.random.fork_rng([]):  # the first weights are replaced, and the caller's seed is not ours
            model = build_model(settings["model"], catalog)
        model.load_state_dict(weights)
        model = model.to(choose_device(accelerator)).eval()
        tested = safetensors.torch.load_file(state / TESTED) if TESTED in manifest["files"] else {}
        inputs = inputs or model.featurize(catalog)
        history, read_at, name = manifest["history"], manifest.get("read_at", 0), state_name(manifest)
        run = cls(model, catalog, inputs, provenance, settings, history, tested, read_at, name)
        if encoded:
            (arrays, index), context = from_arrays(encoded), Context(catalog.groups, len(catalog))
            states: list[Table] = [*map(model.tensor, arrays)]
            scorer = model.decoder(inputs, context, states[-1])
            vars(run)["encoding"] = Encoding(inputs, context, states, scorer, index)
        return run

    @property
    def _facts(self) -> Manifest:
        return {"settings": self.settings, "history": self.history, "read_at": self.read_at}

    def _write(self, state: Path) -> None:
        save_catalog(self.catalog, state)
        weights = {name: value.cpu() for name, value in self.model.state_dict().items()}
        (state / "weights.safetensors").write_bytes(safetensors.torch.save(weights))
        if self.tested_weights:
            (state / TESTED).write_bytes(safetensors.torch.save(self.tested_weights))
        (state / "provenance.safetensors").write_bytes(safetensors.numpy.save(vars(self.provenance)))
        for name, array in self.inputs.items():
            if stored_part(array) is not stored_part(self.catalog.features):
                np.save(state / f"{INPUT}{name}.npy", array)
        encoding = self.encoding
        if len(encoding.overlooked):
            encoding = replace(
                encoding, index=self.model.index(self.inputs, encoding.context, encoding.vectors)
            )
        for name, array in encoding.arrays().items():
            np.save(state / f"{ENCODING}{name}.npy", array)


def _mapped(state: Path, manifest: Manifest, prefix: str) -> dict[str, np.ndarray]:
    """Copy-on-write, since torch and Numba want arrays that may be written to."""
    paths = [state / name for name in manifest["files"] if name.startswith(prefix)]
    return {path.stem.removeprefix(prefix): np.asarray(np.load(path, mmap_mode="c")) for path in paths}
