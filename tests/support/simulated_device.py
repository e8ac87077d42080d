"""A stand-in for a GPU. Its tensors say that they are on ``meta``, hold real values, and obey CUDA's rules."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten

_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.addmm_, aten.baddbmm, aten.mv, aten.dot}
_SYNCHRONISING = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten._unique2, aten.equal}


class Violation(AssertionError):
    pass


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, real.shape, real.stride(), real.storage_offset(), dtype=real.dtype, device=DEVICE
        )
        tensor.real_values = real
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise Violation(f"{func} ran outside SimulatedDevice")


class SimulatedDevice(TorchDispatchMode):
    """Fails on mixed devices and integer products. With ``no_host``, on transfers and on waiting for the device too.

    Without it, ``synchronisations`` counts those. A plain transfer waits, whichever way it goes.
    """

    no_host = False
    products = synchronisations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
        here = any(not isinstance(tensor, DeviceTensor) and tensor.ndim for tensor in tensors)
        result_there = kwargs["device"] == DEVICE if kwargs.get("device") else there
        operation = func.overloadpacket

        if there and here and operation is not aten.copy_:
            raise Violation(f"{func} mixes devices")
        if there and operation in _PRODUCTS:
            self.products += 1
            if not all(tensor.is_floating_point() for tensor in tensors):
                raise Violation(f"{func} on integers")
        copies = (here and (there or result_there)) or (there and not result_there)
        masks = operation in (aten.index, aten.index_put_) and any(t.dtype == torch.bool for t in tensors[1:])
        checks = "linalg" in str(func) and operation not in (aten.linalg_vector_norm, aten.linalg_inv_ex)
        waits = there and (operation in _SYNCHRONISING or masks or checks)
        if self.no_host and (copies or waits):
            raise Violation(f"{func} {'copies between the host and the device' if copies else 'waits for the device'}")
        self.synchronisations += bool(copies or waits)

        real_args, real_kwargs = tree_map(lambda x: x.real_values if isinstance(x, DeviceTensor) else x, (args, kwargs))
        if real_kwargs.get("device"):
            real_kwargs["device"] = torch.device("cpu")
        result = func(*real_args, **real_kwargs)
        if func._schema.is_mutable:
            return args[0]
        if not result_there:
            return result
        return tree_map(lambda x: DeviceTensor(x) if isinstance(x, torch.Tensor) else x, result)
