"""The ranker's LightningModule: its loss, its validation score and its optimiser."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from compat_lit.graph.context import Context
from compat_lit.models.base import Inputs
from compat_lit.models.module import LOSS, SCORE, CompatModule
from compat_lit.models.ranker.calibration import cold_offset, outfit_calibration
from compat_lit.models.ranker.decoder import Logits
from compat_lit.models.ranker.examples import OFF_CATEGORY
from compat_lit.models.ranker.network import Ranker
from compat_lit.models.ranker.sampler import RankerBatch, RankerSampler, RankerTraining
from compat_lit.models.ranker.walks import DIRECT
from compat_lit.models.rows import take_rows
from data_prep.catalog import Catalog

EXCLUDED = -1e4  # a logit that a softmax ignores. Minus infinity would make the gradient NaN.
AUXILIARY = 0.5  # the weight of the terms beside the ranking loss
WARM_UP = 0.1  # the share of the steps in which the learning rate rises. It then falls to zero.
CORRECTION_SPEED = 10  # the correction is small, and has to keep up with the cosine that it corrects
PADDING = 512  # rows come in few sizes, because torch compiles and keeps a matrix product for each


class RankerModule(CompatModule):
    settings_type = RankerTraining
    network: Ranker
    settings: RankerTraining

    def __init__(self, network: Ranker, catalog: Catalog, settings: RankerTraining, seed: int) -> None:
        super().__init__(network, catalog, settings, seed)
        self.inputs = network.featurize(catalog)
        if catalog.links:  # a hidden link is never a known one, so these weights get no training
            network.ranking.get_parameter("correct.0.weight").data[:, DIRECT] = 0

    def make_sampler(self, context: Context) -> RankerSampler:
        layers = len(self.network.layers)
        return RankerSampler(self.catalog, context, self.inputs, layers, self.settings, self.seed)

    def forward(self, batch: RankerBatch) -> Logits:
        decoder, examples, nodes = self.network.ranking, batch.examples, batch.examples.nodes
        states = self.network(self.inputs, batch.context, batch.neighbourhood)
        vectors = decoder.item_vectors(take_rows(states, np.pad(batch.rows, (0, -len(nodes) % PADDING))))
        queries = examples.queries.with_members(np.searchsorted(nodes, examples.queries.members))
        candidates = decoder.candidates(vectors, np.searchsorted(nodes, examples.candidates))
        return decoder(decoder.pool(vectors, queries), candidates, batch.pair_features)

    def training_step(self, batch: RankerBatch) -> Tensor:
        return self.record(LOSS, self.loss(batch))

    def loss(self, batch: RankerBatch) -> Tensor:
        """The mean over queries of  ranking(score) + ½ (ranking(cosine) + right + wrong),  where

            ranking(x) = −log softmax_c(x_c − log draws_c + (1 − popularity) · log share_c) at the answer a
            right      = softplus(−fit_a)
            wrong      = Σ_c w_c · softplus(fit_c)  over a's category less a, with w_c ∝ share_c / draws_c

        Dividing by its expected draws lets a sampled candidate stand for its category. Adding its share
        of the category's uses gives that part of its popularity away, so the score need not hold it.
        """
        logits, examples, tensor = self(batch), batch.examples, self.network.tensor
        log_shares = tensor(examples.log_shares)
        sampling = EXCLUDED * tensor(batch.excluded) - tensor(examples.log_draws)
        given = sampling + (1 - self.settings.popularity) * log_shares
        ranking_by_score = -_at_answers((logits.score + given).log_softmax(-1))
        ranking_by_cosine = -_at_answers((logits.cosine + given).log_softmax(-1))

        right = softplus(-_at_answers(logits.fit))
        is_answer = torch.eye(*sampling.shape[1:], device=sampling.device)
        weights = (sampling + log_shares + EXCLUDED * is_answer)[..., :-OFF_CATEGORY].softmax(-1)
        wrong = (weights * softplus(logits.fit[..., :-OFF_CATEGORY])).sum(-1)

        losses = ranking_by_score + AUXILIARY * (ranking_by_cosine + right + wrong)
        return losses[tensor(examples.real)].mean()

    def validation_step(self, batch: RankerBatch) -> None:
        """The mean reciprocal rank of the answer among its sampled candidates."""
        scores, tensor = self(batch).score, self.network.tensor
        ranks = ((scores >= _at_answers(scores)[..., None]) & ~tensor(batch.excluded)).sum(-1)
        self.record(SCORE, (1 / ranks)[tensor(batch.examples.real)].mean())

    def configure_optimizers(self) -> Any:
        lr, steps = self.settings.lr, max(1, self.trainer.estimated_stepping_batches)
        correction = list(self.network.ranking.correct.parameters())
        others = [parameter for parameter in self.parameters() if parameter not in set(correction)]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in others if p.ndim > 1], "weight_decay": self.settings.weight_decay},
            {"params": [p for p in others if p.ndim < 2]},
            {"params": correction, "lr": CORRECTION_SPEED * lr},
        ]
        optimiser = torch.optim.AdamW(groups, lr, weight_decay=0, fused=self.may_fuse)

        def rate(step: int) -> float:
            return min((step + 1) / (WARM_UP * steps), 1, (steps - step) / ((1 - WARM_UP) * steps))

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, rate)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def finish(self) -> Inputs:
        decoder, rng = self.network.ranking, np.random.default_rng(self.seed)
        context = Context(self.catalog.split("train"), len(self.catalog))
        scorer = self.network.scorer(self.inputs, context)
        decoder.cold_offset.fill_(cold_offset(scorer, self.catalog, context, rng))
        decoder.calibration.copy_(torch.from_numpy(outfit_calibration(scorer, self.catalog, rng)).float())
        return self.inputs


def _at_answers(values: Tensor) -> Tensor:
    """(blocks, BLOCK, C) to (blocks, BLOCK): the answer to a block's query r is its candidate r."""
    return values.diagonal(dim1=1, dim2=2)
