"""The one place that imports DGL. It leaves the environment and the format of warnings as they were."""

import os
import sys
import warnings
from types import ModuleType
from unittest.mock import patch

# DGL 2 fails to import GraphBolt, which we do not use, beside any torch newer than its own release.
sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))

with (
    patch.dict(os.environ, DGLBACKEND="pytorch"),
    patch.object(warnings, "formatwarning", warnings.formatwarning),
):
    import dgl
    import dgl.nn

__all__ = ["dgl"]
