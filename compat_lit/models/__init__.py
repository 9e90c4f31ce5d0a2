"""Models and baselines. Run folders name the classes by this path, so it must not change."""

from compat_lit.models.paper.layer import GraphConv
from compat_lit.models.paper.network import PaperModel
from compat_lit.models.ranker.layer import RankerLayer
from compat_lit.models.ranker.network import Ranker
from compat_lit.models.siamese.network import Siamese
from compat_lit.models.transformer.network import SetTransformer

__all__ = ["GraphConv", "PaperModel", "Ranker", "RankerLayer", "SetTransformer", "Siamese"]
