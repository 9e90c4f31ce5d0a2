"""The LightningModule of the Siamese network."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from compat_lit.graph.context import Context
from compat_lit.models.module import LOSS, SCORE, CompatModule
from compat_lit.models.scorer import chunks
from compat_lit.models.siamese.network import Siamese
from compat_lit.models.siamese.sampler import SiameseTraining, TripletSampler


class SiameseModule(CompatModule):
    settings_type = SiameseTraining
    network: Siamese
    settings: SiameseTraining

    def make_sampler(self, context: Context) -> TripletSampler:
        return TripletSampler(self.catalog, context, self.settings, self.seed)

    def forward(self, triplets: np.ndarray) -> Tensor:
        """Logits as (triplets, 2): the anchor with its partner, and with the negative."""
        rows, places = np.unique(triplets, return_inverse=True)
        vectors = self.network(self.network.features(self.catalog, rows))
        pairs = places[:, [0, 1, 0, 2]].reshape(-1, 2)
        return self.network.pairs(vectors, self.network.tensor(pairs)).view(-1, 2)

    def training_step(self, triplets: np.ndarray) -> Tensor:
        logits = self(triplets)
        labels = logits.new_tensor([1.0, 0.0]).expand_as(logits)
        return self.record(LOSS, binary_cross_entropy_with_logits(logits, labels))

    def validation_step(self, triplets: np.ndarray) -> None:
        """The share of triplets in which the partner beats the negative."""
        logits = torch.cat([self(triplets[part]) for part in chunks(len(triplets), self.settings.batch_size)])
        self.record(SCORE, (logits[:, 0] > logits[:, 1]).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), self.settings.lr, self.settings.momentum)
