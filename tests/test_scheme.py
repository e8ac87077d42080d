import pytest

from lmk import LmkError, Scheme


def test_selecting_renumbers_and_drops_what_is_lost():
    scheme = Scheme(
        list("abcd"), mirror_pairs=[(0, 3)], outlines=[(0, 1, 3)], distances={"x": [[0], [3]], "y": [[1], [2]]}
    )
    assert scheme.select([0, 2, 3]) == Scheme(
        list("acd"), mirror_pairs=[(0, 2)], outlines=[(0, 2)], distances={"x": [[0], [2]]}
    )
    assert scheme.select([0, 1]).mirror_order() is None


@pytest.mark.parametrize(
    ("names", "relations", "message"),
    [
        ([], {}, "at least one"),
        (["a", "a"], {}, "named 'a'"),
        (["a", "b"], {"mirror_pairs": [(0, 2)]}, "0 to 1"),
        (["a", "b"], {"mirror_pairs": [(0, 0)]}, "two different"),
        (["a", "b"], {"mirror_pairs": [("a", "b")]}, "indices"),
        (["a", "b"], {"distances": {"span": [[0]]}}, "two groups"),
        (["a", "b"], {"curves": [("rim", [1], 1)]}, "points of its own"),
        (["a", "b"], {"curves": [("rim", [1], 2)]}, "0 to 1"),
    ],
)
def test_bad_schemes_are_refused(names, relations, message):
    with pytest.raises(LmkError, match=message):
        Scheme(names, **relations)


def test_a_curve_slides_between_its_ends_and_is_selected_whole():
    scheme = Scheme(list("abcdefg"), curves=[("rim", [2, 3], 1, 0), ("rib", [4, 5, 6])])
    assert scheme.fixed == [0, 1] and scheme.sliders == [(1, 2, 3), (2, 3, 0), (4, 5, 6)]
    assert scheme.select([1, 4, 5, 6, 2, 3]).curves == (("rib", (1, 2, 3), None, None),)


def test_curves_mirror_as_their_ends_do():
    def order(*curves):
        return Scheme(list("abcdefg"), mirror_pairs=[(0, 1)], curves=curves).mirror_order()

    assert order(("across", [3, 4, 5], 0, 1)) == [1, 0, 2, 5, 4, 3, 6]
    assert order(("left", [3, 4], 0, 2), ("right", [5, 6], 2, 1)) == [1, 0, 2, 6, 5, 4, 3]
    assert order(("one side", [3, 4], 0, 2)) is order(("loose", [3, 4])) is None
