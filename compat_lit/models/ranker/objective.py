"""Losses and the validation score over Examples. Logits are (blocks, BLOCK, C)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from compat_lit.models.ranker.examples import OFF_CATEGORY, Examples

EXCLUDED = -1e4  # a logit that a softmax ignores. Minus infinity would make the gradient NaN.
VALIDATED_POPULARITY = 0.5  # between recall, which rewards all of it, and FITB, which rewards none
WARM_UP = 0.1  # the share of the steps in which the learning rate rises. It then falls to zero.
FEWEST_WARM_UP_STEPS = 40  # so a short training, as on few outfits, never reaches the full rate


def ranking_loss(logits: Tensor, examples: Examples, popularity: float) -> Tensor:
    """−log softmax_c(logit_c − log draws_c + (1 − popularity) · log share_c) at the answer.

    Dividing by its expected draws lets a sampled candidate stand for its category. Adding its share
    of the category's uses gives that part of its popularity away, so the logit need not hold it.
    """
    corrected = logits + _offsets(examples, 1 - popularity, logits)
    return _mean(-_at_answers(corrected.log_softmax(-1)), examples)


def fit_loss(logits: Tensor, examples: Examples) -> Tensor:
    """softplus(−logit_a) + Σ_c w_c · softplus(logit_c), over the others of the answer's category.

    With w_c ∝ share_c / draws_c, the wrong candidates are as popular as answers are.
    """
    right = softplus(-_at_answers(logits))
    is_answer = torch.eye(*logits.shape[1:], device=logits.device)
    weights = (_offsets(examples, 1, logits) + EXCLUDED * is_answer)[..., :-OFF_CATEGORY].softmax(-1)
    wrong = (weights * softplus(logits[..., :-OFF_CATEGORY])).sum(-1)
    return _mean(right + wrong, examples)


def mean_reciprocal_rank(logits: Tensor, examples: Examples) -> Tensor:
    """Of the answer among its sampled candidates, corrected for their draws as in `ranking_loss`.

    Popular items are drawn more often, so the plain rank would get worse as a model learns popularity.
    """
    corrected = logits + _offsets(examples, 1 - VALIDATED_POPULARITY, logits)
    return _mean(1 / (corrected >= _at_answers(corrected)[..., None]).sum(-1), examples)


def with_schedule(optimiser: torch.optim.Optimizer, steps: float, most_rising: float = np.inf) -> Any:
    """What `configure_optimizers` returns."""
    steps = max(steps, 1)
    rising = min(max(WARM_UP * steps, FEWEST_WARM_UP_STEPS), most_rising)

    def rate(step: int) -> float:
        return min((step + 1) / rising, 1, (steps - step) / ((1 - WARM_UP) * steps))

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, rate)
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def _offsets(examples: Examples, share_power: float, like: Tensor) -> Tensor:
    logs = share_power * examples.log_shares - examples.log_draws
    return EXCLUDED * _beside(examples.excluded, like) + _beside(logs, like)


def _at_answers(values: Tensor) -> Tensor:
    """(blocks, BLOCK): the answer to a block's query r is its candidate r."""
    return values.diagonal(dim1=1, dim2=2)


def _mean(values: Tensor, examples: Examples) -> Tensor:
    return values[_beside(examples.real, values)].mean()


def _beside(array: np.ndarray, tensor: Tensor) -> Tensor:
    return torch.from_numpy(array).to(tensor.device)
