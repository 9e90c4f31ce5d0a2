"""The LightningModule of the paper's model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from compat_lit.graph.context import Context
from compat_lit.models.module import LOSS, SCORE, CompatModule
from compat_lit.models.paper.network import PaperModel
from compat_lit.models.paper.sampler import EdgeTask, PaperBatch, PaperSampler, PaperTraining


class PaperModule(CompatModule):
    settings_type = PaperTraining
    network: PaperModel
    settings: PaperTraining
    features: Tensor | None = None  # of the last batch. Those of the whole graph stay on the device.

    def make_sampler(self, context: Context) -> PaperSampler:
        layers = len(self.network.stages)
        return PaperSampler(self.catalog, context, self.network.graph, layers, self.settings, self.seed)

    def training_step(self, batch: PaperBatch) -> Tensor:
        if self.features is None or self.settings.batch_size:
            self.features = self._standardised(batch.items)
        kept = batch.neighbourhood.dropped(self.settings.node_drop, self.settings.edge_drop)
        logits = self.network.pairs(self.network(self.features, kept.layers), batch.pairs)
        return self.record(LOSS, binary_cross_entropy_with_logits(logits, batch.labels))

    def validation_step(self, task: EdgeTask) -> None:
        """Edge accuracy."""
        network = self.network
        h = network.encode(network.featurize(self.catalog), task.context)
        is_edge = network.pairs(h, network.tensor(task.pairs)) > 0
        self.record(SCORE, (is_edge == network.tensor(task.labels)).float().mean())

    def on_train_end(self) -> None:
        self.features = None

    def configure_optimizers(self) -> torch.optim.Optimizer:
        lr, decay = self.settings.lr, self.settings.weight_decay
        return torch.optim.Adam(self.parameters(), lr, weight_decay=decay, fused=self.may_fuse)

    def _standardised(self, items: np.ndarray) -> Tensor:
        """(items, features) in the type that the step computes in, filled block by block to spare memory."""
        device, matrix = self.device.type, self.catalog.features
        is_mixed = torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if is_mixed else torch.float32
        features = torch.empty(len(items), matrix.shape[1], dtype=dtype, device=self.device)
        filled = 0
        for block in self.network.scaler.blocks(matrix, items):
            features[filled : filled + len(block)] = block
            filled += len(block)
        return features
