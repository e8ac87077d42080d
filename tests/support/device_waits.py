"""Counting how often the host would wait for a GPU, and in which steps of training."""

import pkgutil
from collections import defaultdict

import torch

from lmk.training.batching import Batcher
from tests.support.simulated_device import DEVICE, DeviceTensor, SimulatedDevice

aten = torch.ops.aten

# Their results' sizes or values go to the host. A decomposition's status is checked there, unless it is an ``_ex``.
_WAITING = {
    *(aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount, aten.multinomial),
    *(aten._unique2, aten.unique_dim, aten.unique_consecutive, aten.isin, aten.repeat_interleave),
    *(aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd, aten.linalg_lstsq),
}
_PUTTING = {aten.index_put, aten.index_put_, aten._index_put_impl_}

_WHOLE_CALLS = {
    "reading images": "lmk.augment.image_cache:ImageCache.__init__",
    "gram matrix": "lmk.regression.closed_form.samples:gram_matrix",
    "ridge solve": "lmk.regression.closed_form.linear:solve_ridge",
    "all of an MLP's steps": "lmk.regression.neural.training:train_mlp",
    "all of a confidence head's steps": "lmk.regression.uncertainty.confidence:train_mlp",
    "a locator network's round": "lmk.locate.convolutional.learner:NetworkLearner.learn",
    "mining for it": "lmk.locate.convolutional.training:_NetworkTrainer._mine",
    "keeping its negatives": "lmk.locate.convolutional.training:_NetworkTrainer._keep_hardest",
    "all of a U-Net's steps": "lmk.training.unet:descend",
    "boosting a landmark's level": "lmk.pruning.detector_training:boost",
    "oracle": "lmk.pruning.structured_svm:Risk.__call__",
    "bmrm": "lmk.pruning.training:bmrm",
}


class WaitCounter(SimulatedDevice):
    """``waits`` counts downloads, uploads that block, and operations whose results the host needs."""

    waits = 0

    def __init__(self):
        super().__init__()
        self.steps = defaultdict(list)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.waits += _waits(func.overloadpacket, args, kwargs or {})
        return super().__torch_dispatch__(func, types, args, kwargs)

    def watch_training(self, monkeypatch):
        """From now on, ``steps`` has the waits of each call of the trainers' steps, and of each batch of each task."""
        for name, place in _WHOLE_CALLS.items():
            monkeypatch.setattr(place.replace(":", "."), self._watched(name, pkgutil.resolve_name(place)))
        each = Batcher.each
        monkeypatch.setattr(
            Batcher, "each", lambda batcher, task, work, *rest: each(batcher, task, self._watched(task, work), *rest)
        )

    def most(self):
        return {name: max(counts) for name, counts in self.steps.items()}

    def _watched(self, name, function):
        def watched(*arguments, **options):
            before, result = self.waits, function(*arguments, **options)
            self.steps[name].append(self.waits - before)
            return result

        return watched


def _waits(operation, args, kwargs):
    if operation is aten._to_copy:
        target = kwargs.get("device") or args[0].device
        return _copy_waits(_is_there(args[0]), target == DEVICE, kwargs.get("non_blocking"))
    if operation is aten.copy_:
        return _copy_waits(_is_there(args[1]), _is_there(args[0]), any(args[2:]) or kwargs.get("non_blocking"))
    if operation is aten.index or operation in _PUTTING:
        masked = any(each is not None and each.dtype == torch.bool for each in args[1])
        return _is_there(args[0]) and (masked or (operation in _PUTTING and not _is_there(args[2])))
    return operation in _WAITING and any(map(_is_there, args))


def _copy_waits(source_there, target_there, non_blocking):
    """The host cannot use a download before it has ended, so one that does not block counts too."""
    return source_there != target_there and (source_there or not non_blocking)


def _is_there(value):
    return isinstance(value, DeviceTensor)
