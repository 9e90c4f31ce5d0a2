"""The set transformer's LightningModule. Its ranking loss and its validation score are the ranker's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs
from compat_lit.models.calibration import calibrate
from compat_lit.models.module import LOSS, SCORE, CompatModule
from compat_lit.models.ranker.examples import BLOCK, Examples
from compat_lit.models.ranker.objective import mean_reciprocal_rank, ranking_loss, with_schedule
from compat_lit.models.rows import take_rows
from compat_lit.models.transformer.network import SetTransformer
from compat_lit.models.transformer.sampler import TransformerSampler, TransformerTraining
from data_prep.catalog import Catalog


class TransformerModule(CompatModule):
    settings_type = TransformerTraining
    network: SetTransformer
    settings: TransformerTraining

    def __init__(
        self, network: SetTransformer, catalog: Catalog, settings: TransformerTraining, seed: int
    ) -> None:
        super().__init__(network, catalog, settings, seed)
        self.inputs = network.featurize(catalog)

    def make_sampler(self, context: Context) -> TransformerSampler:
        return TransformerSampler(self.catalog, context, self.settings, self.seed)

    def forward(self, examples: Examples) -> Tensor:
        """Logits as (blocks, BLOCK, C)."""
        network, nodes = self.network, examples.nodes
        vectors = network.item_vectors(self.inputs, nodes)
        queries = examples.queries.with_members(np.searchsorted(nodes, examples.queries.members))
        wanted = network.categories(self.inputs, examples.candidates[:, :BLOCK].ravel())
        candidates = take_rows(normalize(vectors), np.searchsorted(nodes, examples.candidates))
        return (network(vectors, queries, wanted).unflatten(0, (-1, BLOCK)) @ candidates.mT).float()

    def training_step(self, examples: Examples) -> Tensor:
        return self.record(LOSS, ranking_loss(self(examples), examples, self.settings.popularity))

    def validation_step(self, examples: Examples) -> None:
        self.record(SCORE, mean_reciprocal_rank(self(examples), examples))

    def configure_optimizers(self) -> Any:
        lr, decay = self.settings.lr, self.settings.weight_decay
        optimiser = torch.optim.AdamW(self.parameters(), lr, weight_decay=decay, fused=self.may_fuse)
        return with_schedule(optimiser, self.trainer.estimated_stepping_batches)

    def finish(self) -> Inputs:
        context = Context.empty(len(self.catalog))
        scorer = self.network.decoder(self.inputs, context, self.network.encode(self.inputs, context))
        calibrate(
            self.network.calibration, scorer.outfit_features, self.catalog, np.random.default_rng(self.seed)
        )
        return self.inputs
