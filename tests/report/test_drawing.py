from dataclasses import fields

import numpy as np

from lmk.report.drawing import TrackDrawer, draw
from lmk.scheme import Scheme
from lmk_runtime.results import Tracked

SCHEME = Scheme(["head", "body", "tail"], outlines=[(0, 1, 2)])
ANIMAL = np.float32([[50, 50], [150, 50], [150, 150]])
BLACK = np.zeros((400, 400, 1), np.uint8)


def tracked(points, ids=(0,), **more):
    points, count = np.float32(points), len(ids)
    boxes = np.tile(np.float32([0, 0, 340, 340]), (count, 1))
    given = {"points": points, "boxes": boxes, "scores": np.ones(count), "ids": np.array(ids), **more}
    return Tracked(**{each.name: given.get(each.name, points[..., 0] * np.nan) for each in fields(Tracked)})


def shown(overlays):
    picture = np.zeros((400, 400, 4), np.uint8)
    for layer, left, top in overlays:
        picture[top:, left:][: len(layer), : layer.shape[1]] |= layer
    return picture


def test_a_missing_point_costs_only_itself_and_its_bones():
    picture = np.asarray(draw(BLACK, tracked([[*ANIMAL[:2], [np.nan] * 2]]), SCHEME, boxes=False)).any(2)
    assert picture[50, 50:150].all() and not picture[60:].any()


def test_a_hidden_point_is_hollow():
    picture = np.asarray(draw(BLACK, tracked([ANIMAL], visibility=np.float32([[0.1, 0.9, np.nan]])), SCHEME, False))
    assert picture[[50, 50, 150], [50, 150, 150]].any(1).tolist() == [False, True, True] and picture[45, 50].any()


def test_each_id_has_a_colour_and_a_short_trail():
    drawer = TrackDrawer(SCHEME, boxes=False)
    for step in range(41):
        picture = shown(drawer.overlays(tracked([ANIMAL + np.array([5 * step, 0]), ANIMAL + 200], (0, 7)), (400, 400)))
    assert (picture[50, 250] != picture[250, 250]).any() and picture[50, 250, 3] == picture[250, 250, 3] == 255
    assert picture[83, 200:315, 3].all() and not picture[83, :190].any()  # its centre went from x = 117 to 317


def test_a_large_instance_is_drawn_too():
    found = tracked([ANIMAL * 6])
    ((layer, left, top),) = TrackDrawer(SCHEME, boxes=True).overlays(found, (1000, 1000))
    assert layer[900 - top, 900 - left, 3] == 255 and not layer[800 - top, 500 - left].any()


def test_a_video_gets_a_skeleton_where_the_scheme_has_none():
    drawer = TrackDrawer(Scheme(SCHEME.names), boxes=False)
    picture = shown(drawer.overlays(tracked([ANIMAL]), (400, 400)))
    assert picture[50, 100, 3] and picture[100, 150, 3] and not picture[100, 100, 3]
    curled = shown(drawer.overlays(tracked([[[50, 50], [150, 50], [50, 110]]], (1,)), (400, 400)))
    assert curled[80, 100, 3] and not curled[80, 50, 3]  # the same lines, though the tail is now nearer to the head
