"""Which jobs of a sweep did not finish, and why. A job has a note in the sweep's folder until it has."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from data_prep.runtime.files import atomic, fingerprint

FOLDER = ".unfinished"
LAUNCH = "COMPAT_LIT_LAUNCH"  # an environment variable: when the command began, alike in all its processes
NOT_THE_JOB = re.compile(r"out|overwrite|logger.*")  # a job is the same whatever these settings are


class JobError(Exception):
    """A job of the sweep in the folder `args[0]` has failed, and has left a note."""


@dataclass
class JobNote:
    sweep: Path
    overrides: list[str]

    @classmethod
    def of_this_job(cls) -> "JobNote":
        hydra = HydraConfig.get()
        own = [o for o in hydra.overrides.task if not NOT_THE_JOB.fullmatch(o.partition("=")[0].lstrip("+"))]
        return cls(Path(hydra.sweep.dir), own)

    @property
    def path(self) -> Path:
        return self.sweep / FOLDER / f"{fingerprint(sorted(self.overrides))}.json"

    def write(self, reason: str) -> None:
        with atomic(self.path) as draft:
            draft.write_text(json.dumps([os.environ[LAUNCH], " ".join(self.overrides), reason]))


def unfinished_jobs(sweep: Path, launch: str | None = None) -> list[str]:
    """A line for each job at or below the folder: all of them, or those of one launch."""
    notes = sorted(json.loads(path.read_bytes()) for path in sweep.rglob(f"{FOLDER}/*.json"))
    return [f"{job}: {reason}" for began, job, reason in notes if launch in (None, began)]
