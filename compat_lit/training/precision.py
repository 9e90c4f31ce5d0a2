"""What `trainer.precision` means here."""

from typing import Any

import torch
from pytorch_lightning.plugins import Precision
from torch import nn

from data_prep.runtime.device import has_fast_bf16
from data_prep.runtime.errors import unknown

HALF_TYPES = {"bf16-true": torch.bfloat16, "16-true": torch.float16}
LIGHTNINGS_OWN = ("32", "32-true", "bf16", "bf16-mixed", "16", "16-mixed")


def precision_options(precision: object, device: torch.device) -> dict[str, Any]:
    """Arguments for the Trainer."""
    if precision == "auto":
        precision = "bf16-mixed" if has_fast_bf16(device) else "32-true"
    if str(precision) in HALF_TYPES:
        return {"plugins": [HalfWeights(str(precision), device)]}
    if str(precision) not in LIGHTNINGS_OWN:
        raise unknown("trainer.precision", str(precision), ["auto", *LIGHTNINGS_OWN, *HALF_TYPES])
    return {"precision": precision}


class HalfWeights(Precision):
    """Weights in 16 bits. Lightning's own plugin would round the feature scaling and the norms too."""

    def __init__(self, precision: Any, device: torch.device) -> None:
        self.precision, self.dtype, self.device = precision, HALF_TYPES[precision], device

    def convert_module(self, module: nn.Module) -> nn.Module:
        for part in module.modules():
            if not isinstance(part, nn.LayerNorm | nn.BatchNorm1d | nn.BatchNorm2d):
                for parameter in part.parameters(recurse=False):
                    parameter.data = parameter.data.to(self.dtype)
        return module

    def forward_context(self) -> Any:
        return torch.autocast(self.device.type, self.dtype)
