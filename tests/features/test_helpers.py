"""The processes that help to embed a catalogue's photos."""

import os
import subprocess
import sys

KILLED_JOB = """
import os, signal, sys
from pathlib import Path
from data_prep.features import colour, vector_cache

vector_cache.FILES_PER_COMMIT = 16
vector_cache.VectorCache._fill = lambda *_: os.kill(os.getpid(), signal.SIGKILL)  # in this process alone
with vector_cache.VectorCache.of(colour.ColourHistogram()) as cache:
    cache.fill({path: path.name for path in Path(sys.argv[1]).iterdir()}, processes=2)
"""


def test_helpers_end_with_a_job_that_is_killed(shop, tmp_path):
    """A helper that stayed would keep the job's output open, so reading it would never end."""
    words = [sys.executable, "-c", KILLED_JOB, shop / "images"]
    environment = os.environ | {"COMPAT_LIT_CACHE": str(tmp_path)}
    assert subprocess.run(words, env=environment, capture_output=True, timeout=60).returncode < 0
