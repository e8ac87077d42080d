import json

import numpy as np
import pytest
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

import lmk

POINTS = np.array([[10.5, 20], [30, 5], [np.nan, np.nan]])


def markups(positions, system="LPS", prefix="F", depths=(0, 0, 0)):
    points = [
        {"label": f"{prefix}-{k}", "position": [x, y, z]}
        if x == x
        else {"label": f"{prefix}-{k}", "positionStatus": "missing"}
        for k, ((x, y), z) in enumerate(zip(positions.tolist(), depths, strict=True), 1)
    ]
    return json.dumps({"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]})


def fcsv(positions, system):
    rows = [
        f"{k},{x},{y},0,0,0,0,1,1,1,0,F-{k},,,{2 if x else 3},0" for k, (x, y) in enumerate(np.nan_to_num(positions))
    ]
    return "\n".join(["# Markups fiducial file version = 5.6", f"# CoordinateSystem = {system}", *rows])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.mrk.json", markups(POINTS)),
        ("b.png.mrk.json", markups(-POINTS, "RAS")),
        ("b.fcsv", fcsv(POINTS, "LPS")),
        ("b.fcsv", fcsv(-POINTS, 0)),
        ("b.csv", "label,r,a,s,defined\nF-1,-10.5,-20,0,1\nF-2,-30,-5,0,1\nF-3,0,0,0,0"),
    ],
)
def test_each_of_its_files(saved, name, text):
    data = lmk.read_annotations(saved(name, text))
    np.testing.assert_equal(data.points.numpy(), [POINTS])
    assert data.images[0].name == "b.png"


def test_a_folder_is_one_set_and_millimetres_become_pixels(tmp_path):
    """The spacings are those that ITK gives these images."""
    kinds = {"a.png": ((300, 300), 1), "b.jpg": ((254, 254), 0.1), "c.tif": ((127, 127), 0.2), "d.tif": (None, 1)}
    for name, (dpi, spacing) in kinds.items():
        Image.new("L", (50, 40)).save(tmp_path / name, **{"dpi": dpi} if dpi else {})
        (tmp_path / f"{name[0]}.mrk.json").write_text(markups(POINTS * spacing, prefix=name))
    tags = Dataset()
    tags.file_meta, tags.SOPClassUID = FileMetaDataset(), SecondaryCaptureImageStorage
    tags.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    tags.set_pixel_data(np.zeros((40, 50), np.uint8), "MONOCHROME2", 8)
    tags.PixelSpacing, tags.ImagePositionPatient = [0.25, 0.5], [-3, -2, 7]
    tags.save_as(tmp_path / "e.dcm", enforce_file_format=True)
    (tmp_path / "e.mrk.json").write_text(markups(POINTS * (0.5, 0.25) + (-3, -2), depths=[7] * 3))
    np.testing.assert_allclose(lmk.read_annotations(tmp_path).points, [POINTS] * 5, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.mrk.json", markups(POINTS, depths=(0, 4, 0)), "3-D"),
        ("b.mrk.json", markups(POINTS * 10), "lie outside"),
        ("F.mrk.json", markups(POINTS), "F: no such image"),
    ],
)
def test_a_fault_is_named(saved, name, text, message):
    with pytest.raises(lmk.LmkError, match=message):
        lmk.read_annotations(saved(name, text))


@pytest.mark.parametrize(
    ("kind", "spacing"),
    [
        ("1", 0.3),
        ("1.1", 0.3),
        ("1.2.1", 0.3),
        ("12.2", 0.3),
        ("2", 0.27),
        ("7", 0.27),
        ("481.1", 0.5),
        ("77.1.5.1", 1),
    ],
)
def test_a_dicom_files_class_picks_its_spacing(tmp_path, kind, spacing):
    """These are what SimpleITK gives such files. The scale is still the one that is calibrated to the patient."""
    tags = Dataset()
    tags.file_meta, tags.SOPClassUID = FileMetaDataset(), f"1.2.840.10008.5.1.4.1.1.{kind}"
    tags.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    tags.set_pixel_data(np.zeros((40, 50), np.uint8), "MONOCHROME2", 8)
    tags.PixelSpacing, tags.ImagerPixelSpacing, tags.ImagePlanePixelSpacing = [0.27] * 2, [0.3] * 2, [0.5] * 2
    tags.save_as(tmp_path / "e.dcm", enforce_file_format=True)
    (tmp_path / "e.mrk.json").write_text(markups(POINTS * spacing))
    data = lmk.read_annotations(tmp_path)
    np.testing.assert_allclose(data.points, [POINTS], atol=1e-4)
    assert data.pixel_size.item() == pytest.approx(0.27)
