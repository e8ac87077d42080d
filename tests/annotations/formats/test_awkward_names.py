"""Names and cells that once came back wrong, or not at all."""

import csv
import tracemalloc

import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image

import lmk

NAMES = [["2", "1", "3"], ["1", "0"], ["N", "n", "S"], ["x", "y"], ["a\rb", "a\nb", "c\r\nd"], ["a", "a_error"]]


@pytest.mark.parametrize("suffix", [".csv", ".json", ".xml", ".yaml"])
@pytest.mark.parametrize("names", NAMES, ids=str)
def test_landmarks_keep_their_names_and_their_order(saved, tmp_path, names, suffix):
    if suffix == ".xml" and "\r" in names[0]:
        names = ["a b", "c"]  # dlib's XML holds no line break
    points = np.arange(1, 2 * len(names) + 1).reshape(1, -1, 2) * 5
    lmk.write_annotations(
        lmk.Annotations([tmp_path / "b.png"], points, scheme=lmk.Scheme(names)), tmp_path / f"o{suffix}"
    )
    again = lmk.read_annotations(tmp_path / f"o{suffix}")
    assert list(again.scheme.names) == names and again.points.tolist() == points.tolist()


@pytest.mark.parametrize("heading", ["x{0},y{0}", "{0}_x,{0}_y"])
def test_numbers_that_a_program_sorted_as_text_are_put_in_order(saved, heading):
    numbers = sorted(map(str, range(1, 13)))
    rows = [["image", *(heading.format(k) for k in numbers)], ["b.png", *(f"{k},20" for k in numbers)]]
    data = lmk.read_annotations(saved("t.csv", "\n".join(map(",".join, rows))))
    assert data.points[0, :, 0].tolist() == list(range(1, 13))


@pytest.mark.parametrize("name", ["o.csv", "o.tps", "o.json", "o.xml", "o"])
@pytest.mark.filterwarnings("ignore:(?s).*dlib cannot read")
def test_a_carriage_return_in_an_images_name(tmp_path, name):
    Image.new("L", (50, 40)).save(image := tmp_path / "a\rb.png")
    lmk.write_annotations(lmk.Annotations([image], [[[10, 20]]], [[1.5, 2.5, 30.5, 30.5]]), tmp_path / name)
    again = lmk.read_annotations(tmp_path / name)
    assert again.images[0].name == image.name and again.points.tolist() == [[[10, 20]]]
    if name == "o.csv":
        with (tmp_path / name).open(newline="") as file:
            assert [row[0] for row in csv.reader(file)] == ["image", image.name]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "header",
    [
        'image,a_x,a_y,"notes\n(free)",c_x,c_y',
        '"image\nname","a\nx","a\ny",notes,"c_x\n(px)",c_y',
        '"Title\nimage,a_x,a_y,n,c_x,c_y',
    ],
)
def test_a_line_break_in_a_heading(saved, header, end):
    data = lmk.read_annotations(saved("t.csv", f"{header}\nb.png,1,2,ok,30,4\n".replace("\n", end)))
    assert data.scheme.names == ("a", "c") and data.points.tolist() == [[[1, 2], [30, 4]]]


@pytest.mark.parametrize("stray", [None, "checked"])
def test_cells_in_a_workbooks_last_column_take_no_memory(tmp_path, stray):
    sheet = (workbook := Workbook()).active
    for row in range(1, 301):
        sheet.append([f"{row}.png", row, 20] if row > 1 else ["image", "a_x", "a_y"])
        sheet.cell(row, 16384, stray).number_format = "0.00"
    workbook.save(tmp_path / "t.xlsx")
    read = lmk.read_annotations
    read(tmp_path / "t.xlsx")  # its imports are not to be counted
    tracemalloc.start()
    data = read(tmp_path / "t.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.points[:, 0, 0].tolist() == list(range(2, 301)) and peak < 10 << 20
