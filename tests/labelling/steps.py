"""What the page does, for tests that do without it."""

from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.questions import answer_question


def name_landmarks(project, *names):
    before = project.store.get("landmarks", [])
    set_landmarks(project.store, before, [*before, *([None, name] for name in names)])


def summaries(project):
    """By name, in the order of the list."""
    present = [each for each in project.changes(-1)["images"] if each["position"] is not None]
    return {each["name"]: each for each in sorted(present, key=lambda each: each["position"])}


def cells_of(project, name):
    return project.labels_of(summaries(project)[name]["id"])["cells"]


def edit(project, name, cells):
    before = cells_of(project, name)
    return project.edit(summaries(project)[name]["id"], [[key, before.get(key), cell] for key, cell in cells.items()])


def place(project, name, points, instance=1, **marks):
    return edit(project, name, {f"{instance}/{k}": {"xy": xy, **marks} for k, xy in enumerate(points)})


def statuses(project):
    return {name: each["status"] for name, each in summaries(project).items()}


def question(project, name):
    return project.labels_of(summaries(project)[name]["id"])["question"]


def answer(project, name, take, all_alike=False):
    answer_question(project.store, summaries(project)[name]["id"], take, all_alike)


def swap(one, other):
    one.rename(spare := one.with_name("spare"))
    other.rename(one)
    spare.rename(other)
