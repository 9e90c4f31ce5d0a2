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
    overrides: dict[str, str]

    @classmethod
    def of_this_job(cls) -> "JobNote":
        own = {key: value for key, value in overrides().items() if not NOT_THE_JOB.fullmatch(key)}
        return cls(Path(HydraConfig.get().sweep.dir), own)

    @property
    def key(self) -> str:
        """The name of the job's folder ends with it."""
        return fingerprint(self.overrides)[:6]

    @property
    def path(self) -> Path:
        return self.sweep / FOLDER / f"{self.key}.json"

    def write(self, reason: str) -> None:
        job = " ".join(f"{key}={value}" for key, value in self.overrides.items())
        with atomic(self.path) as draft:
            draft.write_text(json.dumps([os.environ[LAUNCH], job, reason]))


def unfinished_jobs(sweep: Path, launch: str | None = None) -> list[str]:
    """A line for each job at or below the folder: all of them, or those of one launch."""
    notes = sorted(json.loads(path.read_bytes()) for path in sweep.rglob(f"{FOLDER}/*.json"))
    return [f"{job}: {reason}" for began, job, reason in notes if launch in (None, began)]


def is_unfinished(job: Path) -> bool:
    """Whatever results such a job's folder has are from an earlier attempt."""
    return (job.parent / FOLDER / f"{job.name.rpartition('-')[2]}.json").exists()


def overrides() -> dict[str, str]:
    """The settings on this job's command line."""
    pairs = (override.partition("=") for override in HydraConfig.get().overrides.task)
    return {key.lstrip("+"): value.strip("'\"") for key, _, value in pairs}
