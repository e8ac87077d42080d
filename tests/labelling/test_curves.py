import pytest

import lmk
from lmk.labelling.importing import import_labels
from lmk.labelling.landmarks import set_landmarks
from tests.labelling.steps import edit, summaries


def with_curve(project, count):
    names = [[None, name] for name in ["tip", *(f"rim_{k + 1}" for k in range(count))]]
    curves = [["rim", list(range(1, count + 1)), 0, None]] * bool(count)
    set_landmarks(project.store, project.store.get("landmarks", []), names, curves)
    return [each["points"] for each in project.changes(-1)["curves"]]


def test_a_curves_count_can_change_only_until_it_is_traced(project):
    with_curve(project, 2)
    (points,) = with_curve(project, 3)
    edit(project, next(iter(summaries(project))), {f"1/{k}": {"xy": [k, k]} for k in points})
    assert with_curve(project, 0) == []
    with pytest.raises(lmk.LmkError, match="'rim' was traced with 3 points"):
        with_curve(project, 2)
    assert with_curve(project, 3) == [points] and len(points) == 3


def test_a_files_curves_become_the_schemes_when_asked(project):
    image = next(iter(summaries(project)))
    (file := project.folder / "a.tps").write_text(f"LM=1\n2 2\nCURVES=1\nPOINTS=2\n4 2\n6 2\nIMAGE={image}\n")
    import_labels(project, file)
    assert project.changes(-1)["curves"] == []
    import_labels(project, file, curves=True)
    assert lmk.read_annotations(project.store.work).scheme.curves == (("curve_1", (1, 2), 0, None),)
