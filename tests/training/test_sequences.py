import torch

from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.sequences import frame_times


def test_a_videos_frames_are_validated_on_the_last_stretch_of_time():
    generator = torch.Generator().manual_seed(0)
    walk, order = torch.randn(60, 3, 2, generator=generator).cumsum(0), torch.randperm(60, generator=generator)
    names, photos = [f"img{time}.png" for time in order.tolist()], torch.arange(60)
    times = frame_times(names, photos, walk[order])
    assert times.equal(order)
    examples = Examples(names, torch.zeros(60, 4), walk[order], photos, None, torch.ones(60), times=times)
    assert Folds.draw(examples, 6, generator).numbers.equal(5 - order // 10)


def test_separate_photos_are_no_sequence():
    for seed in range(30):
        shapes = torch.randn(12 + seed, 3, 2, generator=torch.Generator().manual_seed(seed))
        assert frame_times([f"{n}.png" for n in range(len(shapes))], torch.arange(len(shapes)), shapes) is None
