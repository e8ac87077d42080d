"""What the centre locator decides outside its network. lmk shares it, so it takes NumPy's arrays and tensors alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lmk_runtime.errors import require

SIDE = 24  # pixels: an instance's size in the pictures that it scans
WINDOW = 80  # the side of the picture around a caller's box, and the least of any
LEAST_SCORE = 0.3  # of a peak that is worth a fit
_SIDE_STEP, _MOST_SIDE = 16, 8192
_OTHER_CAMERA = 1.3  # an image that is this much larger or smaller than any in training may be a resized one
SAME_PLACE, _SAME_POINTS = 0.1, 0.15  # sizes
_PART, _WITHIN = 1.6, 0.7  # how many times smaller than its animal a part is at least, and within how many sizes
_LEVEL = 2**0.5  # each picture serves sizes within this factor
_LONE_PROPOSALS = 3
_BENEFIT = 2.5  # a factor on the odds, since an animal may take a posture that training never showed
_ODDNESS, _LEAST_ODDS = 4.9, 0.08  # the power by which the odds fall beyond the trained sizes, and how far


@dataclass(frozen=True)
class Scales:
    """What the training images told of the instances' sizes.

    Attributes:
        sizes: in pixels, one for each picture that it scans.
        sides: the least and the most side of a square with a training image's area.
        box_share: an instance's size over the side of its box.
        most: the most instances that an image held.
        lone: whether each held one, with no box. It then keeps only the best, unless it is asked for more.
    """

    sizes: Sequence[float]
    sides: Sequence[float]
    box_share: float
    most: int
    lone: bool

    def __post_init__(self) -> None:
        lengths = *self.sizes, *self.sides, self.box_share, self.most
        sound = 0 < len(self.sizes) <= 16 and len(self.sides) == 2 and all(0 < each < 1e7 for each in lengths)
        require(sound, "its locator's sizes are out of range")

    @property
    def whole_image(self) -> bool:
        """One box in each image may frame one of many, so such a model is not measured on whole images alone."""
        return self.lone or self.most > 1

    def pictures(self, height: int, width: int) -> list[tuple[float, int, int]]:
        """Of an image: each one's image pixels to one of its own, its height and its width.

        An image of another size may be cropped or resized, so they then cover every size between those two.
        """
        side = math.sqrt(height * width)
        ratio = side / min(max(side, self.sides[0]), self.sides[1])
        resized = not 1 / _OTHER_CAMERA < ratio < _OTHER_CAMERA
        end, count = (min if ratio < 1 else max)(self.sizes), math.ceil(abs(math.log2(ratio))) * resized
        sizes = [*self.sizes, *(end * ratio ** ((number + 1) / count) for number in range(count))]
        steps = (max(size / SIDE, max(height, width) / _MOST_SIDE) for size in sizes)
        return [(step, *(_padded(each / step) for each in (height, width))) for step in steps]  # type: ignore[misc]

    def worth_fitting(self, scores: Any, max_count: int | None) -> Any:
        """Which of the leading peaks, from ``(…, n)`` scores that are best first. The very best is, however faint."""
        worth = scores[..., : _LONE_PROPOSALS if self.lone and not max_count else None] >= LEAST_SCORE
        worth[..., 0] |= True
        return worth

    def tempered(self, scores: Any, sides: Any) -> Any:
        """An instance of a trained size has the benefit of the doubt, and one of another needs more evidence."""
        small, large = sides * (_LEVEL / min(self.sizes)), _LEVEL * max(self.sizes) / sides
        usual = (small.clip(0.0, 1.0) * large.clip(0.0, 1.0)) ** _ODDNESS
        return with_odds(scores, (_BENEFIT * usual).clip(_LEAST_ODDS, _BENEFIT))

    def kept(self, max_count: int | None) -> int | None:
        return max_count or (1 if self.lone else None)

    def repeats(self, points: Any, boxes: Any, ranks: Any) -> Any:
        """``(…, n)``: which fits are of an instance that a better one has too. Two that touch differ in their points.

        At a size that training never showed, a part of an animal may pass for one, and so may a pair.

        Args:
            ranks: ``(n,)``, all different, and lower for the better.
        """
        centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:3] - boxes[..., :1]
        apart, others = ((centres[..., None, :] - centres[..., None, :, :]) ** 2).sum(-1) ** 0.5, sides.mT
        gaps = ((points[..., None, :, :] - points[..., None, :, :, :]) ** 2).sum(-1) ** 0.5
        odd = (sides * _LEVEL < min(self.sizes)) | (sides > _LEVEL * max(self.sizes))
        inside = (_PART * sides < others) & (apart < _WITHIN * others) & (odd | odd.mT)
        same = (2 * (gaps < _SAME_POINTS * sides[..., None]).sum(-1) > gaps.shape[-1]) | (apart < SAME_PLACE * sides)
        return ((same | inside | inside.mT) & (ranks < ranks[:, None])).any(-1)


def with_odds(scores: Any, factor: Any) -> Any:
    """Probabilities whose odds are so many times as high."""
    return scores * factor / (scores * factor + 1 - scores)


def _padded(side: float) -> int:
    return max(_SIDE_STEP * math.ceil(side / _SIDE_STEP), WINDOW)
