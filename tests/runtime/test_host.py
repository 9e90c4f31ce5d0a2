"""As a library, compat-lit leaves the process that imports it alone."""

import os
import subprocess
import sys

SCRIPT = """
import ctypes, logging, os, sys, warnings
import numba, numpy, pandas, PIL.Image, pyarrow.parquet, pydantic, requests
import scipy.sparse, scipy.special, timm, torch

def state():
    levels = [logging.getLogger(name).level for name in ("", "huggingface_hub", "pytorch_lightning")]
    rng = torch.get_rng_state().tolist()
    return dict(os.environ), list(warnings.filters), warnings.formatwarning, levels, rng

before = state()
from compat_lit import Stylist
Stylist.load(sys.argv[1]).complete([sys.argv[2]])
for was, now in zip(before, state()):
    assert was == now, (was, now)
assert "data_prep.runtime.memory" not in sys.modules
"""


def serve_once(shop, run, first="", **variables):
    ours = ("THP_", "GOMP_", "DGL", "HF_HUB_VERBOSITY", "WANDB")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    words = [sys.executable, "-c", first + SCRIPT, run, shop / "images/red-0-0.png"]
    done = subprocess.run(words, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_importing_and_serving_change_no_setting_of_the_process(shop, shop_run):
    serve_once(shop, shop_run)


def test_serving_needs_no_folder_to_write_to(shop, shop_run):
    no_cache = "import numba.core.caching as c; c.CacheImpl._locator_classes = []"
    serve_once(shop, shop_run, no_cache, HOME="/dev/null", COMPAT_LIT_CACHE="/dev/null/cache")
