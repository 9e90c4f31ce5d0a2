"""The paper's ResNet in bf16 on a CPU, with batch norms, ReLUs and sums fused into oneDNN's convolutions."""

from typing import Any

import torch
from torch import Tensor, nn

ONEDNN = torch.ops.mkldnn


def can_fuse() -> bool:
    """These operators are private to torch. Without them, the plain model is used."""
    return hasattr(ONEDNN, "_convolution_pointwise") and hasattr(ONEDNN, "_convolution_pointwise_")


class FusedConv:
    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, dtype: torch.dtype = torch.bfloat16) -> None:
        folded = nn.utils.fuse_conv_bn_eval(conv, norm).to(dtype).requires_grad_(False)
        self.shape = list(conv.padding), list(conv.stride), list(conv.dilation), conv.groups
        self.weight, self.bias = folded.weight.contiguous(memory_format=torch.channels_last), folded.bias

    def __call__(self, x: Tensor, activation: str = "relu") -> Tensor:
        return ONEDNN._convolution_pointwise(x, self.weight, self.bias, *self.shape, activation, [], "")

    def onto(self, x: Tensor, total: Tensor) -> Tensor:
        """relu(conv(x) + total), written over `total`."""
        return ONEDNN._convolution_pointwise_.binary(
            total, x, self.weight, self.bias, *self.shape, "add", 1.0, "relu", [], ""
        )


class FusedResNet:
    def __init__(self, model: Any) -> None:
        self.pool = model.maxpool
        # In bf16, the faint shading of a white background would be lost in the first layer.
        self.stem = FusedConv(model.conv1, model.bn1, torch.float32)
        self.blocks = [
            (
                [FusedConv(getattr(block, f"conv{n}"), getattr(block, f"bn{n}")) for n in (1, 2, 3)],
                block.downsample and FusedConv(*block.downsample),
            )
            for layer in (model.layer1, model.layer2, model.layer3, model.layer4)
            for block in layer
        ]

    def __call__(self, images: Tensor) -> Tensor:
        x = self.pool(self.stem(images).to(torch.bfloat16))
        for (narrow, middle, widen), shortcut in self.blocks:
            x = widen.onto(middle(narrow(x)), shortcut(x, "none") if shortcut else x)
        return x.mean((2, 3), dtype=torch.float32)
