"""Training a locator of either kind."""

from lmk.boosting.detectors import Detectors
from lmk.locate.boosted.locator import BoostedLocator
from lmk.locate.boosted.training import boosted_bytes, train_boosted
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.locate.convolutional.training import STRIDES, networks_bytes, train_networks
from lmk.locate.locator import Locator
from lmk.locate.settings import LocatorSettings
from lmk.training.examples import Examples, NegativeFrames
from lmk.training.loop import StageTrainer, train_stages
from lmk.training.memory import Need, spare_memory
from lmk.training.run import Run, Tensors


def train_locator(
    examples: Examples, settings: LocatorSettings, folds: int, run: Run
) -> tuple[Locator, NegativeFrames]:
    """Also returns hard negatives: the wrong windows that it likes best."""
    train_stages(trainer := _LocatorTrainer(examples, settings, folds, run))
    assert trainer.result
    return trainer.result


def locator_need(settings: LocatorSettings) -> Need:
    return lambda _: boosted_bytes(settings) if settings.kind == "boosted" else networks_bytes(settings.network)


class _LocatorTrainer(StageTrainer):
    """The whole locator is one stage, with one checkpoint."""

    result: tuple[Locator, NegativeFrames] | None = None

    def __init__(self, examples: Examples, settings: LocatorSettings, folds: int, run: Run) -> None:
        super().__init__(examples, folds, run)
        self._settings = settings

    def prepare_stage(self) -> str | None:
        return None if self.result else "locator"

    def fit_stage(self) -> Tensors:
        settings, rows, room = self._settings, self.folds.training, spare_memory(self.run, locator_need(self._settings))
        if settings.kind == "boosted":
            return train_boosted(self.examples, settings, rows, self.generator, self.run, room)
        return train_networks(self.examples, settings.network, rows, self.generator, self.run, room)

    def add_stage(self, fitted: Tensors) -> None:
        """The tensors tell the kind, since a run of the first release resumes with a boosted locator's."""
        settings, negatives = self._settings, NegativeFrames(fitted.pop("rows").cpu(), fitted.pop("frames").cpu())
        widths, heights = (self.examples.boxes[:, 2:] - self.examples.boxes[:, :2]).unbind(1)
        aspect = float((widths / heights).median())
        if "tables" in fitted:
            detectors = Detectors(settings.window, settings.levels[: fitted["thresholds"].shape[1]], **fitted)
            self.result = BoostedLocator(detectors, settings.side, aspect), negatives
        else:
            self.result = ConvolutionalLocator.build({**STRIDES, "aspect": aspect}, fitted), negatives
