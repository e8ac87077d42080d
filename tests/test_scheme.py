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
    ],
)
def test_bad_schemes_are_refused(names, relations, message):
    with pytest.raises(LmkError, match=message):
        Scheme(names, **relations)
