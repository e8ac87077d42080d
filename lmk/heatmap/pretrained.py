"""What the pretrained networks share: where their weights come from, and the pixels that they expect."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from lmk.errors import LmkError, require
from lmk.features.constants import WHITE
from lmk.training.run import Tensors

T = TypeVar("T")

_WEIGHTS_FILE = "model.safetensors"
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class NotDownloaded(LmkError):
    pass


def normalised(pixels: Tensor, side: int) -> Tensor:
    """``(1, 3, side, side)``, from a square int16 crop."""
    grey = functional.interpolate(pixels[None, None] / WHITE, [side, side], mode="bilinear", antialias=True)[:, 0]
    colours = [(grey - mean) / spread for mean, spread in zip(_IMAGENET_MEAN, _IMAGENET_DEVIATION, strict=True)]
    return torch.stack(colours, 3).permute(0, 3, 1, 2)


def pretrained(key: str, source: str, kind: str, build: Callable[[Tensors], T]) -> T:
    """A network of this ``kind`` from a file or folder, or else by name from the Hub. ``key`` is the setting's name."""
    path = Path(source).expanduser()
    path = path / _WEIGHTS_FILE if path.is_dir() else path
    if not path.is_file():
        require(path.suffix != ".safetensors", f"{key}={source}: no such file")
        path = _downloaded(key, source)
    try:
        return build(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, KeyError, LmkError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LmkError(f"{key}={source}: not {kind} in safetensors ({cause})") from error


def _downloaded(key: str, name: str) -> Path:
    """A copy in the cache is used without asking the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, _WEIGHTS_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, _WEIGHTS_FILE))
    except Exception as error:  # the Hub's client passes on the errors of whichever HTTP library it uses
        raise NotDownloaded(
            f"model=deep could not download {name} from the Hugging Face Hub ({type(error).__name__}); go online "
            f"once, or fetch its {_WEIGHTS_FILE} elsewhere and give {key}=FILE"
        ) from error
