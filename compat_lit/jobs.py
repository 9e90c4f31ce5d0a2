"""What the entry points need to know of the Hydra job that runs them."""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import OmegaConf

from data_prep.runtime.errors import InputError, unknown
from data_prep.runtime.files import slug
from data_prep.runtime.settings import CONF, Settings
from data_prep.runtime.sweep_log import JobNote, overrides

# Overrides that leave the model as it is, or that have a column of their own in the results.
UNLABELLED = re.compile(
    r"seed|out|refit|overwrite|label|model|experiment|search|protocol|k|cutoffs|split|transfer|logger.*"
    r"|trainer.enable_progress_bar|callbacks.progress.*"
    r"|dataset(\.(dir|name|download|relation|split))?"
)
SHARED_BY_SUBSETS = ("dir", "relation", "split_seed", "download")


def refuse_unused(what: str, used: Collection[str]) -> None:
    """Refuse a setting that the command line changes, and that `what` would not look at."""
    defaults = OmegaConf.load(CONF / f"{HydraConfig.get().job.config_name}.yaml")
    for key, value in overrides().items():
        is_default = value.lower() == json.dumps(OmegaConf.select(defaults, key), default=list).strip('"')
        if key.partition(".")[0] not in used and not is_default:
            raise InputError(f"{what} does not use {key}. Leave it out; it takes {', '.join(used)}.")


def default_label(model: str) -> str:
    changed = {key: value for key, value in sorted(overrides().items()) if not UNLABELLED.fullmatch(key)}
    return " ".join([model, *(f"{key}={value}" for key, value in changed.items())])


def job_folder(out: Path | None, *names: object) -> tuple[Path | None, Path | None]:
    """Where this job writes and, under `-m`, the sweep's folder that holds it."""
    hydra = HydraConfig.get()
    if hydra.mode != RunMode.MULTIRUN:
        return out, None
    sweep = Path(hydra.runtime.output_dir)
    return sweep / slug("-".join([*map(str, names), JobNote.of_this_job().key])), sweep


def chosen(group: str) -> str:
    return HydraConfig.get().runtime.choices.get(group) or ""


def dataset_settings(name: str) -> Settings:
    known = {path.stem: path for path in sorted((CONF / "dataset").glob("*.yaml"))}
    if name not in known:
        raise unknown("data set", name, known)
    return cast(Settings, OmegaConf.to_container(OmegaConf.load(known[name])))


def beside(target: Settings, source: Settings, fixed: Iterable[str] = ()) -> Settings:
    """Another subset of the source's data takes its folder, relation and split, unless they are `fixed`."""
    if target["_target_"] != source["_target_"]:
        return target
    return target | {
        key: source[key] for key in SHARED_BY_SUBSETS if key in source and f"dataset.{key}" not in fixed
    }
