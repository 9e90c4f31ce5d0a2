"""Dropout fused with the matrix product after it. On a CPU, torch's own costs several times that product."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn.functional import dropout

from compat_lit.models.compiled import compiled
from compat_lit.models.scorer import chunks

BLOCK_CELLS = 2**21  # few enough to stay in the cache between masking and multiplying


def dropout_matmul(z: Tensor, weight: Tensor, rate: float) -> Tensor:
    """dropout(z) @ weight."""
    if not rate or z.device.type != "cpu":
        return dropout(z, rate) @ weight
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else z.dtype
    seed = int(torch.randint(2**31, ()))
    return _DropoutMatmul.apply(z.to(dtype).contiguous(), (weight / (1 - rate)).to(dtype), rate, seed)


class _DropoutMatmul(torch.autograd.Function):
    """No mask is stored: it is a hash of the seed and the position, computed again for the gradient."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, weight: Tensor, rate: float, seed: int) -> Tensor:
        ctx.save_for_backward(z, weight)
        ctx.mask = rate, seed
        out = z.new_empty(len(z), weight.shape[1])
        for rows, block in _masked_blocks(z, rate, seed):
            torch.mm(block, weight, out=out[rows])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        z, weight = ctx.saved_tensors
        weight_grad = torch.zeros(weight.shape)
        z_grad = torch.empty_like(z) if ctx.needs_input_grad[0] else None
        for rows, block in _masked_blocks(z, *ctx.mask):
            weight_grad += block.T @ grad[rows]
            if z_grad is not None:
                torch.mm(grad[rows], weight.T, out=block)
                _mask(_bits(block), _bits(z_grad[rows]), rows.start, *ctx.mask)
        return z_grad, weight_grad.to(weight.dtype), None, None


def _masked_blocks(z: Tensor, rate: float, seed: int) -> Iterator[tuple[slice, Tensor]]:
    size = max(1, BLOCK_CELLS // z.shape[1])
    scratch = torch.empty_like(z[:size])
    for rows in chunks(len(z), size):
        block = scratch[: len(z[rows])]
        _mask(_bits(z[rows]), _bits(block), rows.start, rate, seed)
        yield rows, block


def _bits(values: Tensor) -> np.ndarray:
    """NumPy has no bfloat16, but zeroing works as well on integers of the same width."""
    return values.detach().view({2: torch.int16, 4: torch.int32, 8: torch.int64}[values.itemsize]).numpy()


@njit(inline="always")
def _hash(x: np.uint32) -> np.uint32:
    """MurmurHash3's 32-bit finaliser."""
    u32 = np.uint32
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x85EBCA6B))
    x = u32(u32(x ^ (x >> u32(13))) * u32(0xC2B2AE35))
    return u32(x ^ (x >> u32(16)))


@compiled
def _mask(values: np.ndarray, out: np.ndarray, first_row: int, rate: float, seed: int) -> None:
    threshold = np.uint32(rate * 2**32)
    for row in range(len(values)):
        salt = _hash(np.uint32(_hash(np.uint32(first_row + row)) + seed))
        source, target = values[row], out[row]
        for column in range(len(source)):
            target[column] = source[column] * (_hash(np.uint32(salt + np.uint32(column))) >= threshold)
