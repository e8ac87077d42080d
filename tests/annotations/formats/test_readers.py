import random

import numpy as np
import pytest
from PIL import Image

import lmk
from lmk.annotations.formats import text
from lmk.annotations.reading import read_leniently
from lmk.errors import LmkWarning
from tests.support.annotation_files import FILES, IMAGES, NAMES, POINTS, labelme

TABLES = [name for name in FILES if name.endswith(".csv")]


def assert_the_specimens(data):
    np.testing.assert_allclose(data.points, POINTS, atol=1e-5)
    assert [image.name for image in data.images] == list(IMAGES) and all(image.is_file() for image in data.images)


@pytest.mark.filterwarnings("ignore:.*(MorphoJ|9999)")
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r"), ("utf-16", "\n\n")]
)
def test_every_format_gives_the_same_points(saved, name, encoding, end):
    data = lmk.read_annotations(saved(name.upper(), FILES[name].replace("\n", end), encoding).parent)
    assert_the_specimens(data)
    assert data.scheme.names in (NAMES, ("1", "2", "3"), ("1", "2", "10"))
    assert data.boxes is None or (data.boxes + 0.5).tolist() == [[1, 2, 34, 24], [2, 3, 35, 25]]


def test_a_folder_of_labelme_files_is_one_set(saved):
    saved("1.json", labelme(0))
    saved("notes.txt", "Labelled in spring, twice")
    assert_the_specimens(lmk.read_annotations(saved("2.json", labelme(1)).parent))


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.replace(",", ";").replace("10.5", "10,5"),
        lambda table: table.replace(",", "\t").replace("Flügel 1", "Flügel\xa01", 1),
        lambda table: "Wings, left side\n\n" + table.replace("\n", "\n,,,\n"),
        lambda table: table.replace(",", ", ").replace("10.5", '"10,5"'),
        lambda table: table.replace("_x", " (X)").replace("_y", " (Y)").replace("image", "File Name"),
    ],
)
def test_tables_as_spreadsheets_save_them(saved, name, change):
    assert_the_specimens(lmk.read_annotations(saved(name, change(FILES[name]))))


@pytest.mark.parametrize("name", ["wide.csv", "long.csv"])
def test_a_row_of_totals_is_no_specimen_unless_an_image_is_called_so(saved, name):
    table = FILES[name].rstrip("\n")
    table += "\n" + table.splitlines()[-1].replace("b.png", "Total:")
    assert_the_specimens(lmk.read_annotations(saved(name, table)))
    if name == "wide.csv":
        assert len(lmk.read_annotations(saved(name, table.replace(".png", "")))) == 2
        saved("mean.png", "")
        assert len(read_leniently(saved(name, table.replace("Total:", "mean"))).labels) == 3


def test_tps_scales_and_curves_and_a_table_whose_y_points_up(saved):
    data = lmk.read_annotations(saved("wings.tps"), curves=True)
    assert data.pixel_size.tolist() == [0.25, 0.5] and data.points[:, 3:].tolist() == [
        [[1, 1], [2, 2]],
        [[3, 3], [4, 4]],
    ]
    assert lmk.read_annotations(saved("wide.csv"), y_up=True).points[0, :, 1].tolist() == [19, 34, 31]
    with pytest.warns(LmkWarning, match="only 1 of 2"):
        lmk.read_annotations(saved("wings.tps", FILES["wings.tps"].replace("SCALE=0.5", "")))


def test_an_uneven_record_is_named_or_skipped(saved):
    path = saved("wings.tps", FILES["wings.tps"] + "LM=2\n1 2\n3 4\nIMAGE=c.png\n")
    with pytest.raises(lmk.LmkError, match=r"line 23 \(c\.png\): 2 points, where the others have 3"):
        lmk.read_annotations(path)
    with pytest.warns(LmkWarning, match="c.png"):
        assert_the_specimens(lmk.read_annotations(path, skip_uneven=True))


@pytest.mark.parametrize("code", range(1, 9))
def test_dlibs_labels_ignore_exif_rotation(saved, tmp_path, code):
    pixels, exif = np.zeros((40, 50), np.uint8), Image.Exif()
    pixels[5, 30], exif[0x0112] = 255, code
    Image.fromarray(pixels).save(tmp_path / IMAGES[0], exif=exif)
    data = lmk.read_annotations(saved("imglab.xml"))
    x, y = data.points[0, 1].long()
    assert lmk.io.images.to_tensor(data.images[0])[0, y, x] == 255
    lmk.write_annotations(data, tmp_path / "again.xml")
    assert 'x="30" y="5"' in (tmp_path / "again.xml").read_text(encoding="utf-8")


def test_a_scheme_file_and_a_later_files_corrections(saved):
    scheme = saved(
        "wing.yaml", "names: [hinge, base, tip]\nmirror_pairs: [[tip, hinge]]\ndistances: {span: [tip, base]}"
    )
    fixed = saved("fixed.csv", "image,hinge_x,hinge_y,tip_x,tip_y,base_x,base_y\nb.png,1,2,3,4,5,6")
    data = lmk.read_annotations([saved("wide.csv"), fixed], scheme=scheme)
    assert data.points.tolist() == [POINTS[0][::-1], [[1, 2], [5, 6], [3, 4]]]
    assert data.scheme.mirror_order() == [2, 1, 0] and data.scheme.distances == {"span": ((2,), (1,))}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("wings.tps", "LM=3", "LM3=3", "3-D"),
        ("wings.tps", "10.5 19", "10.5 19 4", "line 2: .*3-D"),
        ("wings.tps", "7 31\n", "", "LM=3, but 2 points"),
        ("wings.tps", "b.png", "c.png", r"c\.png: no such image.*height"),
        ("wide.csv", "sex", "tip_z", "3-D"),
        ("wide.csv", "base_y", "bsae_y", "'base' needs one column"),
        ("wide.csv", "10.5", '"1,050"', "line 2: '1,050' may be thousands"),
        ("wide.csv", "10.5", "10,5", "line 2: 9 values under 8"),
        ("wide.csv", "31", "3l", "line 3: '3l'"),
        ("long.csv", "base", "tip", "line 3: 'tip' is there twice"),
        ("cvat.xml", 'width="50"', 'width="100"', "labelled at 100×40, but it is 50×40"),
        ("cvat.xml", "<annotations>", '<!DOCTYPE a [<!ENTITY e "x">]><annotations>', "entities"),
        ("cvat.xml", "</annotations>", "<a>" * 200 + "</a>" * 200 + "</annotations>", "nested deeper"),
        ("coco.json", '"file_name"', '"name"', "lacks 'file_name'"),
        ("coco.json", "[[1, 2]", "[" * 100_000, "nesting"),
        ("coco.json", "images", "pictures", "not the JSON of"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(saved, name, old, new, message):
    with pytest.raises(lmk.LmkError, match=message):
        lmk.read_annotations(saved(name, FILES[name].replace(old, new)))


def test_limits_and_a_folder_with_several_files(saved, monkeypatch):
    with pytest.raises(lmk.LmkError, match="limit of 2000"):
        lmk.read_annotations(saved("many.tps", "LM=2001\n" + "1 2\n" * 2001))
    with pytest.raises(lmk.LmkError, match=r"several annotation files \(many\.tps, wide\.csv\)"):
        lmk.read_annotations(saved("wide.csv").parent)
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(lmk.LmkError, match="larger than the limit"):
        lmk.read_annotations(saved("wide.csv"))


@pytest.mark.filterwarnings("ignore::lmk.errors.LmkWarning")
@pytest.mark.parametrize("name", [*FILES, "labelme.json"])
def test_mangled_files_raise_nothing_but_lmk_error(saved, name):
    rng, refused, original = random.Random(0), 0, FILES.get(name) or labelme(0)
    for _ in range(80):
        content = list(original)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            content[at : at + rng.choice([0, 1, 1, 5])] = [
                rng.choice([*'\0\n ²{}[]"/,;.-=e09', "", "null", "nan", "1e99"])
            ]
        try:
            assert lmk.read_annotations(saved(name, "".join(content))).points.shape[2] == 2
        except lmk.LmkError:
            refused += 1
    assert 0 < refused < 80


def test_a_names_spellings_are_one_point_unless_an_instance_has_both(tmp_path):
    rows = ["a.jpg,Zoë,1,2", "a.jpg,Po,3,4", "a.jpg,PO,5,6", "b.jpg,PO,7,8", "b.jpg,ZOE\u0308.,9,10", "b.jpg,Po,11,12"]
    (tmp_path / "long.csv").write_text("\n".join(["image,landmark,x,y", *rows]), encoding="utf-8")
    data = lmk.read_annotations(tmp_path / "long.csv")
    assert data.scheme.names == ("Zoë", "Po", "PO") and data.points[1].tolist() == [[9, 10], [11, 12], [7, 8]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.tps", "LM=1\n1 2\nIMAGE=b.png\nSCALE=", r"line 1 \(b\.png\): SCALE has no value"),
        (
            "t.tps",
            "LM=1\n9 9\nIMAGE=b.png\nLM=1\n30 30\nIMAGE=B.PNG",
            r"b\.png is labelled twice, in .*line 1 .*line 4",
        ),
        ("t.csv", "image,x1,y1\nb.png,9,9\nb,9,9", r"b\.png is labelled twice, in .*line 2 and .*line 3"),
    ],
)
def test_a_likely_slip_is_named(saved, name, text, message):
    with pytest.warns(LmkWarning, match=message):
        lmk.read_annotations(saved(name, text))
