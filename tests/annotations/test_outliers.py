import math

import pytest
import torch

from lmk.annotations.outliers import Fault, find_outliers, find_unusual

NAMES = [str(number) for number in range(1, 13)]
MEAN = torch.tensor(
    [[0.0, -95, -110, -65, 95, 140, 30, 25, 75, 70, 110, 122], [0, 35, 60, 105, 100, 95, 30, 52, 66, 80, 78, 58]]
).T


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def placed(shapes):
    """Each at its own place, size and rotation."""
    poses = torch.view_as_complex(noise(len(shapes), 2, 2, seed=1))
    turned = torch.view_as_complex(shapes.contiguous()) * (poses[:, :1].sgn() * (1 + poses[:, :1].abs()))
    return torch.view_as_real(turned + 50 * poses[:, 1:]).clone()


def wings(count=40):
    return placed(MEAN + 1.5 * noise(count, 12, 2))


def in_right_order(points, outliers):
    orders = {each.row: list(each.order) for each in outliers if each.is_conclusive}
    return torch.stack([shape[orders.get(row, slice(None))] for row, shape in enumerate(points)])


def test_sound_labels_have_no_outliers():
    assert find_unusual(wings()) == find_unusual(wings(6)) == find_unusual(MEAN.expand(9, -1, -1)) == []


@pytest.mark.parametrize("count", [8, 40])
@pytest.mark.parametrize(
    ("order", "told"),
    [
        (range(11, -1, -1), "in the wrong order (reversed)"),
        ([0, *range(11, 0, -1)], "in the wrong order (reversed, so that 2 should be 12)"),
        ([*range(1, 12), 0], "in the wrong order (shifted by 1, so that 1 should be 2)"),
        ([9, 10, 11, *range(9)], "in the wrong order (shifted by 3, so that 1 should be 10)"),
        ([1, 4, 2, 3, 0, *range(5, 12)], "in the wrong order (1 should be 2, 2 should be 5, 5 should be 1)"),
        ([0, 1, 7, 3, 4, 5, 6, 2, 8, 9, 10, 11], "points 3 and 8 seem swapped"),
    ],
)
def test_a_wrong_order_is_named_and_undone(count, order, told):
    sound, points = wings(count), wings(count)
    points[5] = points[5, list(order)]
    (found,) = find_outliers(points)
    assert found.row == 5 and found.describe(NAMES).endswith(told)
    assert torch.equal(in_right_order(points, [found]), sound)


@pytest.mark.parametrize("missing", [[], [2, 8]])
def test_any_permutation_is_undone_in_a_third_of_the_set(missing):
    sound, generator = wings(), torch.Generator().manual_seed(0)
    sound[:13, missing] = torch.nan
    points = sound.clone()
    for row in range(13):
        points[row] = points[row, torch.randperm(12, generator=generator)]
    found = find_outliers(points)
    assert sorted(each.row for each in found if each.is_conclusive) == list(range(13))
    assert torch.equal(in_right_order(points, found).nan_to_num(), sound.nan_to_num())


def test_a_second_labellers_order_is_not_taken_for_a_pose():
    points = wings(60)
    points[40:] = points[40:].flip(1)
    assert sorted(each.row for each in find_outliers(points) if each.is_conclusive) == list(range(40, 60))


def test_each_fault_is_told_among_the_others():
    points = wings()
    points[1], points[2], points[3, [2, 7]] = points[1].flip(0), points[2].roll(1, 0), points[3, [7, 2]]
    points[4, :, 0] *= -1
    points[5, 6] += 60
    points[6, 9] = 99999
    found = {each.row: each for each in find_outliers(points)}
    assert sorted(found) == [1, 2, 3, 4, 5, 6]
    assert [found[row].describe(NAMES) for row in (3, 4, 5, 6)] == [
        "points 3 and 8 seem swapped",
        "it seems mirrored",
        "point 7 seems misplaced",
        "point 10 seems misplaced",
    ]
    assert torch.equal(in_right_order(points, list(found.values()))[4:], points[4:])


def animals(left, right):
    """From the side: a snout, an ear, a neck, a back, a hip and a tail, and the two front paws at these places."""
    trunk = torch.tensor([[0.0, 0], [25, -30], [50, -10], [110, -25], [170, -5], [230, 10]]).expand(len(left), -1, -1)
    shapes = torch.cat([trunk, left[:, None], right[:, None]], 1)
    return placed(shapes + noise(*shapes.shape))


def paws(x, y=60.0):
    return torch.stack([x, torch.as_tensor(y).expand_as(x)], 1)


def walking(count=100):
    """The left paw is mostly ahead, and now and then the right one passes it."""
    stride = 20 - 40 * torch.linspace(0, math.pi, count).sin() ** 40
    return animals(paws(60 - stride), paws(60 + stride))


def resting(frames, crossed, count=100):
    """The paws reach forward apart, but in a few frames they rest under the body."""
    left, right = paws(torch.full([count], 20.0), 50.0), paws(torch.full([count], 60.0))
    left[:frames], right[:frames] = torch.tensor([70.0 + crossed, 75]), torch.tensor([70.0, 75])
    return animals(left, right)


@pytest.mark.parametrize(
    "points", [walking(), walking(40), resting(3, 0), resting(8, 4), resting(15, 40), resting(35, 10), resting(65, 10)]
)
def test_limbs_that_rest_or_cross_are_no_mistake_but_a_swap_among_them_is(points):
    assert find_outliers(points) == []
    points[-1, [1, 3]] = points[-1, [3, 1]]
    assert [(each.row, each.points) for each in find_outliers(points)] == [(len(points) - 1, (1, 3))]


@pytest.mark.parametrize("crossed", [0, 5, 40])
def test_a_limb_that_rests_in_one_frame_is_unusual_and_no_swap(crossed):
    (found,) = find_outliers(resting(1, crossed))
    assert found.row == 0 and found.fault in (Fault.UNUSUAL, Fault.MISPLACED)


def test_an_animal_that_rests_for_most_of_a_video_may_still_move():
    moving = placed(MEAN + 4 * noise(20, 12, 2))
    points = torch.cat([moving[0] + 0.1 * noise(100, 12, 2, seed=2), moving])
    assert find_unusual(points) == []
    points[110, [2, 7]] = points[110, [7, 2]]
    assert [(each.row, each.points) for each in find_outliers(points)] == [(110, (2, 7))]


def test_a_symmetric_shape_from_its_other_side_is_left_as_it_is():
    half = torch.tensor([[20.0, 0], [45, 40], [30, 100]])
    points = placed(torch.cat([half, half * torch.tensor([-1, 1])]) + noise(30, 6, 2))
    points[0, :, 0] *= -1
    (found,) = find_outliers(points)
    assert found.describe(NAMES).endswith("or it is mirrored") and not found.is_conclusive


def test_the_lizard_jaw_with_its_points_out_of_order(data_root):
    from lmk.annotations.reading import read_leniently

    path = data_root / "formats/tps/Sceloporine Maxilla Landmarks.TPS"
    if not path.is_file():
        pytest.skip(f"needs {path.name}")
    (found,) = find_outliers(read_leniently(path).labels.points)
    assert found.row == 18 and found.is_conclusive and len(found.points) > 2
