"""A device that computes on the CPU, but refuses what a GPU refuses: mixed devices and `.numpy()`.

Importing this registers it with torch and Lightning for the whole process, as `accelerator=standin`.
"""

from collections import Counter

import torch
from pytorch_lightning.accelerators import AcceleratorRegistry, CPUAccelerator
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
DEVICE = torch.device("standin", 0)
aten = torch.ops.aten
CROSSING = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default)
calls = Counter()  # of operators on the device
uploads = []  # the type of each tensor that was moved to it


class StandIn(torch.Tensor):
    @staticmethod
    def __new__(cls, host):
        made = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=DEVICE
        )
        made.host = host
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __repr__(self):
        return f"StandIn({self.host})"

    def __tensor_flatten__(self):  # which also makes `Module.to` swap whole parameters
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(tensors, *rest):
        return StandIn(tensors["host"])

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copy) if isinstance(self, torch.nn.Parameter) else copy

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def run(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, StandIn) and tensor.ndim]
    inside = any(isinstance(tensor, StandIn) for tensor in tensors)
    may_mix = func in CROSSING or (func in INDEXING and isinstance(args[0], StandIn))
    if inside and on_host and not may_mix:
        raise RuntimeError(f"{func} expected all tensors to be on the same device")
    target = kwargs.get("device")
    stays = target.type == DEVICE.type if target else inside
    if func is aten.copy_.default and not isinstance(args[1], StandIn):
        uploads.append(args[1].dtype)
    calls[func] += 1

    def unwrap(leaf):
        return leaf.host if isinstance(leaf, StandIn) else leaf

    plain = tree_map(unwrap, kwargs) | ({"device": torch.device("cpu")} if target else {})
    out = func(*tree_map(unwrap, args), **plain)
    if func is aten.copy_.default:
        return args[0]
    if not stays:
        return out
    wrapped = tree_map(lambda leaf: StandIn(leaf) if isinstance(leaf, torch.Tensor) else leaf, out)
    return return_and_correct_aliasing(func, args, kwargs, wrapped) if func._schema.is_mutable else wrapped


def _backend(func):
    return lambda *args, **kwargs: run(func, args, kwargs)


library = torch.library.Library("aten", "IMPL")
for name, func in {
    "empty.memory_format": aten.empty.memory_format,
    "empty_strided": aten.empty_strided.default,
    "arange": aten.arange.default,
    "arange.start": aten.arange.start,
}.items():
    library.impl(name, _backend(func), "PrivateUse1")
library.impl(
    "_copy_from", lambda source, target, *rest: run(aten.copy_.default, (target, source), {}), "PrivateUse1"
)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def get_parallel_devices(devices):
        return [DEVICE]


AcceleratorRegistry.register("standin", Accelerator)
