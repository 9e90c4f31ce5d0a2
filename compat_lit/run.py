"""The run folder: a trained model with its items, self-contained and free of pickles.

    run.json     the format version, the settings, and the name and checksums of the state folder
    state-N/     weights, model inputs and the Catalog

A new state is written beside the old one, and replacing run.json switches to it in one step.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from filelock import FileLock, Timeout

from compat_lit.models.base import Inputs, Model, build_module
from data_prep.catalog import Catalog
from data_prep.errors import InputError
from data_prep.files import atomic, file_digest, flush
from data_prep.hardware import default_device
from data_prep.memory import make_room_for

FORMAT = 1
MANIFEST = "run.json"
UNFINISHED = ".checkpoints"


@dataclass(frozen=True)
class Run:
    model: Model
    catalog: Catalog
    inputs: Inputs
    settings: dict[str, Any]  # label, seed, model, dataset, backbone, trainer
    history: list[dict[str, float]] = field(default_factory=list)

    def save(self, folder: Path, last_step: Callable[[], object] = lambda: None) -> None:
        """Write the run into `folder`, in place of any that is there. The caller holds `writing(folder)`.

        `last_step` runs once the state is on disk, and the switch to it happens only if that succeeds.
        """
        older = list(folder.glob("state-[0-9]*"))
        state = folder / f"state-{1 + max((int(path.name[6:]) for path in older), default=0)}"
        state.mkdir()
        try:
            self.catalog.save(state)
            (state / "weights.safetensors").write_bytes(safetensors.torch.save(self.model.state_dict()))
            for name, array in self.inputs.items():
                if array is not self.catalog.features:
                    np.save(state / f"input-{name}.npy", array)
            for path in state.iterdir():
                flush(path)
            files = {path.name: file_digest(path) for path in sorted(state.iterdir())}
            manifest = {"format": FORMAT, "state": state.name, "files": files}
            last_step()
            with atomic(folder / MANIFEST) as draft:
                draft.write_text(
                    json.dumps(manifest | {"settings": self.settings, "history": self.history}, indent=1)
                )
        except Exception:
            shutil.rmtree(state, ignore_errors=True)
            raise
        for path in older:
            shutil.rmtree(path, ignore_errors=True)

    @classmethod
    def load(cls, folder: Path) -> "Run":
        manifest = read_manifest(folder)
        state = folder / manifest["state"]
        for name, digest in manifest["files"].items():
            if not (state / name).is_file() or file_digest(state / name) != digest:
                raise _damaged(state / name)
        catalog = Catalog.load(state)
        make_room_for(len(catalog))
        model = build_module(manifest["settings"]["model"], "model.", catalog.features.shape[1])
        model.load_state_dict(safetensors.torch.load_file(state / "weights.safetensors"))
        model = model.to(default_device()).eval()
        inputs = {
            name[6:-4]: np.load(state / name) for name in manifest["files"] if name.startswith("input-")
        }
        return cls(
            model, catalog, inputs or model.describe(catalog), manifest["settings"], manifest["history"]
        )


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        inside = sorted(folder.glob(f"*/{MANIFEST}"))
        remedy = (
            f"Name one of those in it, such as {inside[0].parent}."
            if inside
            else "Name the `out` of a finished training."
        )
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}. {remedy}")
    try:
        manifest = json.loads(path.read_bytes())
        newer = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise _damaged(path) from None
    if newer:
        raise InputError(
            f"{path} has format {manifest['format']}, and this release reads {FORMAT}. Upgrade compat-lit."
        )
    if not {"state", "files", "settings", "history"} <= set(manifest):
        raise _damaged(path)
    return manifest


def is_free(folder: Path) -> bool:
    """Absent, empty, or left by a training that did not finish."""
    if (folder / MANIFEST).exists() or folder.is_file():
        return False
    return (folder / UNFINISHED).exists() or all(path.name.startswith(".") for path in folder.glob("*"))


def claim(folder: Path, overwrite: bool) -> None:
    if not overwrite and not is_free(folder):
        raise InputError(f"{folder} already exists. Choose another folder, or add overwrite=true.")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Keep other processes from writing this run."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another process is writing {folder}. Wait for it, or choose another folder."
        ) from None
    with lock:
        yield


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged. Copy the run folder again from its source, or train again."
    )
