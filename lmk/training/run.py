"""What a trainer works with beside its data: the device, the seed, progress reports and checkpoints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from lmk.augment.transfers import is_out_of_memory, upload
from lmk.backend import full_precision
from lmk.errors import LmkError
from lmk.io.files import write_atomically
from lmk.progress import Observer, ignore
from lmk.training.batching import Batcher
from lmk.training.distributed import Distributed

Tensors = dict[str, Tensor]
_GENERATOR = "generator"


@dataclass(frozen=True)
class Run:
    device: torch.device
    seed: int
    memory: float  # bytes, for the whole process
    observer: Observer = ignore
    checkpoints: Path | None = None
    distributed: Distributed = field(default_factory=Distributed)
    batcher: Batcher = field(default_factory=Batcher)
    prefix: str = ""  # of its checkpoints' names, where one run trains a part twice
    resumed: bool = field(init=False)  # whether it began with checkpoints

    def __post_init__(self) -> None:
        object.__setattr__(self, "resumed", bool(self.checkpoints and any(self.checkpoints.glob("*.safetensors"))))

    @contextmanager
    def computing(self) -> Iterator[None]:
        """What trainers run in: no gradients, full precision, and the run's GPU as the current one, for Triton."""
        gpu = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        try:
            with torch.no_grad(), full_precision(self.device), gpu:
                yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            cure = "free some of it, or train with fewer samples or a lower memory="
            raise LmkError(f"device={self.device}: out of memory, and a smaller batch cannot help; {cure}") from error

    def generator(self) -> torch.Generator:
        """Each trainer draws from its own, so that no part's settings change another part."""
        return torch.Generator().manual_seed(self.seed)

    def checkpointed(self, name: str, generator: torch.Generator, work: Callable[[], Tensors]) -> Tensors:
        """The result of ``work``, on the device. If a checkpoint of this name exists, it gives the result instead.

        A checkpoint also holds the generator's state, so that a resumed run goes on with the same random numbers.
        """
        path = self.checkpoints and self.checkpoints / f"{self.prefix}{name}.safetensors"
        if (result := self.distributed.broadcast(_read(path) if path and path.is_file() else None)) is None:
            result = {
                key: value.to("cpu", memory_format=torch.contiguous_format, copy=True) for key, value in work().items()
            }
            result = self.distributed.broadcast(result | {_GENERATOR: generator.get_state()})
            if path:
                write_atomically(path, safetensors.torch.save(result))
        generator.set_state(result.pop(_GENERATOR))
        return {key: upload(value, self.device) for key, value in result.items()}


def _read(path: Path) -> Tensors:
    try:
        return {key: value.clone() for key, value in safetensors.torch.load(path.read_bytes()).items()}
    except safetensors.SafetensorError as error:
        raise LmkError(f"{path}: a damaged checkpoint; delete it, and resume again") from error


def under(prefix: str, tensors: Tensors) -> Tensors:
    """The part of a ``state_dict`` whose keys have this prefix, without it."""
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
