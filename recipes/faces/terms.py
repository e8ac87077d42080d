"""Each model's terms, and the credits that the open data's licences ask for."""

import csv
from collections import defaultdict

from recipes.faces.open_data import SCENES, OpenData

OPEN = """\
For any use, commercial use included, under CC BY 4.0. Pass on this notice, and lmk's CREDITS.txt.
Photos: FairFace's training set (Kärkkäinen and Joo 2021, CC BY 4.0) and official portraits of the UK Parliament \
(CC BY 3.0). Without faces: flowers and animals from Flickr (CC BY 2.0), DreamBooth's objects (Google, CC BY 4.0), the \
Grocery Store Dataset (Marcus Klasson, MIT) and the Sign Language Digits Dataset (Zeynep Dikle and Arda Mavi, \
Apache-2.0). They were cropped, combined and distorted for training.
Labels: model-labelled, by MediaPipe's face detector and Face Mesh (Google, Apache-2.0) and by earlier rounds of this \
model. The 68 points and the turned heads come from ICT-FaceKit (USC Institute for Creative Technologies, MIT).
No other photo, label, model, mean shape or calibration has a part in it."""

RESEARCH = """\
For research only, as some of its data is. Trained on 300-W, labelled by iBUG (Sagonas et al. 2013); on photos of LFW \
(Huang et al. 2007); on photos and boxes of WIDER FACE (Yang et al. 2016); and on the data of face68-open, whose \
credits are in CREDITS.txt. All points but those of 300-W are model-labelled."""

_MIT = """\
Permission is hereby granted, free of charge, to any person obtaining a copy of this software and associated
documentation files (the "Software"), to deal in the Software without restriction, including without limitation the
rights to use, copy, modify, merge, publish, distribute, sublicense, and/or sell copies of the Software, and to permit
persons to whom the Software is furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all copies or substantial portions of the
Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT LIMITED TO THE
WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR
COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR
OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE."""

_SETS = f"""\
lmk's face models learned from these works. They hold no copy of any, and no author endorses them.

FairFace, by Kimmo Kärkkäinen and Jungseock Joo: https://github.com/joojs/fairface
CC BY 4.0: https://creativecommons.org/licenses/by/4.0/

Official portraits of the UK Parliament, as TheyWorkForYou holds them: https://github.com/mysociety/theyworkforyou
CC BY 3.0: https://creativecommons.org/licenses/by/3.0/

MediaPipe's face detector and Face Mesh, by Google: https://github.com/google-ai-edge/mediapipe
The Sign Language Digits Dataset, by Zeynep Dikle and Arda Mavi: https://github.com/ardamavi/Sign-Language-Digits-Dataset
Apache-2.0: https://www.apache.org/licenses/LICENSE-2.0

ICT-FaceKit, copyright (c) 2020 USC Institute for Creative Technologies: https://github.com/ICT-VGL/ICT-FaceKit
The Grocery Store Dataset, copyright Marcus Klasson: https://github.com/marcusklasson/GroceryStoreDataset
The MIT licence:

{_MIT}
"""
_TITLES = {
    "toys": "DreamBooth's objects (https://github.com/google/dreambooth), under CC BY 4.0, by:",
    "pets": "Animals from Flickr, under CC BY 2.0 (https://creativecommons.org/licenses/by/2.0/), by:",
    "flowers": "Flowers from Flickr, under CC BY 2.0, by:",
}


def credits_of(data: OpenData) -> str:
    """Every photographer once, with the address of one photo."""
    authors: dict[str, dict[str, str]] = defaultdict(dict)
    with SCENES.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            authors[row["image"].partition("/")[0]].setdefault(row["author"], row["source"])
    for line in (data.root / "flowers/flower_photos/LICENSE.txt").read_text(encoding="utf-8").splitlines():
        author, _, address = line.partition(" CC-BY by ")[2].rpartition(" - ")
        if address:
            authors["flowers"].setdefault(author, address)
    lists = (
        "\n".join([title, *(f"{author}, {address}" for author, address in sorted(authors[kind].items()))]) + "\n"
        for kind, title in _TITLES.items()
    )
    return "\n".join([_SETS, *lists])
