"""Our kinds of locator: those that a model file can hold, and those that ``locator=`` can name."""

from lmk.errors import require
from lmk.locate.boosted.locator import BoostedLocator
from lmk.locate.centres.locator import CentreLocator
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.locate.locator import Locator
from lmk.locate.poses.locator import PoseSearch
from lmk.locate.whole_image import WholeImage
from lmk.locate.yunet import YuNet
from lmk.registry import all_registered

LOCATORS: list[type[Locator]] = [BoostedLocator, CentreLocator, ConvolutionalLocator, PoseSearch, WholeImage]


def named_locator(name: str) -> Locator:
    kinds = {"yunet": YuNet} | all_registered("locator")
    require(name in kinds, f"locator={name!r}: give {' or '.join(map(repr, kinds))}, or none for the model's own")
    return kinds[name]()
