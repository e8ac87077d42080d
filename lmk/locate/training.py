"""Training a locator, as one stage with one checkpoint."""

from lmk.boosting.detectors import Detectors
from lmk.locate.boosted.locator import BoostedLocator
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.locate.convolutional.training import STRIDES, networks_bytes, train_networks
from lmk.locate.locator import Locator
from lmk.locate.settings import LocatorSettings
from lmk.training.examples import Examples, NegativeFrames
from lmk.training.folds import Folds
from lmk.training.memory import spare_memory
from lmk.training.run import Run, Tensors


def train_locator(
    examples: Examples, settings: LocatorSettings, folds: int, run: Run
) -> tuple[Locator, NegativeFrames]:
    """Also returns hard negatives: the wrong windows that it likes best."""
    generator = run.generator()
    rows = Folds.draw(examples, folds, generator).training

    def fit() -> Tensors:
        room = spare_memory(run, networks_bytes(settings.network))
        return train_networks(examples, settings.network, rows, generator, run, room)

    with run.computing():
        fitted = run.checkpointed("locator", generator, fit)
    negatives = NegativeFrames(fitted.pop("rows").cpu(), fitted.pop("frames").cpu())
    widths, heights = (examples.boxes[:, 2:] - examples.boxes[:, :2]).unbind(1)
    aspect = float((widths / heights).median())
    if "tables" not in fitted:
        return ConvolutionalLocator.build({**STRIDES, "aspect": aspect}, fitted), negatives
    # A migrated checkpoint may hold a boosted locator.
    window, side, levels = int(fitted.pop("window")), float(fitted.pop("side")), fitted.pop("levels").tolist()
    detectors = Detectors(window, levels[: fitted["thresholds"].shape[1]], **fitted)
    return BoostedLocator(detectors, side, aspect), negatives
