"""Build a bundled face model. A build that was stopped goes on where it was.

python -m recipes.faces face68-open face478 --data FOLDER --download
python -m recipes.faces face68 face68-fast --data FOLDER    # which must also hold 300w and wider
"""

import argparse
import sys
from pathlib import Path

from lmk.errors import LmkError
from lmk.io.files import write_atomically
from lmk_runtime.paths import BUNDLED
from recipes.faces import terms
from recipes.faces.downloads import download
from recipes.faces.mesh_model import face478
from recipes.faces.models import open_model, research_model
from recipes.faces.open_data import OpenData
from recipes.faces.open_faces import OpenFaces
from recipes.faces.research_faces import ResearchFaces
from recipes.faces.work import Work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", choices=["face68-open", "face478", "face68", "face68-fast"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    parser.add_argument("--download", action="store_true", help="first fetch the open sets that it lacks")
    parser.add_argument("--earlier", type=Path, default=BUNDLED, help="where the research models to go on from are")
    parser.add_argument("--output", type=Path, default=Path("runs/faces"), help="default: %(default)s")
    options = parser.parse_args()
    if options.download:
        download(options.data)
    (folder := options.output.resolve() / "work").mkdir(parents=True, exist_ok=True)
    faces = OpenFaces(OpenData(options.data.absolute(), Work(folder)))
    research = ResearchFaces(faces, options.earlier)
    write_atomically(options.output / "CREDITS.txt", terms.credits_of(faces.data).encode())
    for name in options.models:
        if name in ("face68-open", "face478"):
            model = open_model(faces)
            model = face478(faces, model) if name == "face478" else model
        else:
            model = research_model(name, research)
        model.save(options.output / f"{name}.safetensors")
        print(f"wrote {options.output / name}.safetensors")
        for kind, photos in faces.data.faceless(held_out=True).items():
            false = sum(len(model.predict(photo)[0].points) > 0 for photo in photos)
            print(f"it finds a face in {false} of {len(photos)} held-out photos of {kind}")


if __name__ == "__main__":
    try:
        main()
    except LmkError as error:
        sys.exit(str(error))
