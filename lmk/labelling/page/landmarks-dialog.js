// Naming the landmarks, or taking them with their points from a file.

import { request } from "./api.js";
import { $, element, onSubmit } from "./dom.js";
import { chooseInstance, editor } from "./editor.js";
import { record } from "./history.js";
import { labelFiles } from "./import-dialog.js";
import { curveOf, landmarkIds, project, refresh } from "./project.js";

const [MOST_NUMBERED, SEMILANDMARKS] = [2000, 12];

let before = null;

const current = () => ({ landmarks: project.landmarks, curves: project.curves });
const button = (text, title, onclick) => element("button", { type: "button", title, ariaLabel: title, onclick }, text);

function row([id, name]) {
  const item = element(
    "li",
    { className: "row", landmark: id },
    element("input", { value: name, ariaLabel: "Name", spellcheck: false }),
    button("↑", "Move up", () => item.previousSibling && item.after(item.previousSibling)),
    button("✕", "Remove", () => item.remove()),
  );
  return item;
}

/** The count of a saved curve's points cannot change, since they are labelled one by one. */
function curveRow({ name = "", points = [], start = null, end = null }) {
  const count = { type: "number", min: 2, max: 999, value: points.length || SEMILANDMARKS, required: true };
  const item = element(
    "li",
    { className: "row", points },
    element("input", { value: name, ariaLabel: "Curve", placeholder: "curve", required: true, spellcheck: false }),
    ...[
      ["from", start],
      ["to", end],
    ].flatMap(([word, id]) => [word, element("select", { ariaLabel: word }, new Option("", id ?? ""))]),
    element("input", { ...count, ariaLabel: "Points", disabled: points.length > 0 }),
    "points",
    button("✕", "Remove the curve", () => item.remove()),
  );
  return item;
}

/** As the dialog has them now. A new one's id is a text, which stands in until it has its own. */
function fixedLandmarks() {
  const kept = [...$("landmark-rows").children].map((item) => [item.landmark, item.firstChild.value]);
  return [...kept, ...newNames(kept.length).map((name, at) => [`new ${at}`, name])];
}

function offerEnds() {
  const choices = [["", "none"], ...fixedLandmarks()];
  for (const menu of $("curve-rows").querySelectorAll("select")) {
    const chosen = menu.value;
    menu.replaceChildren(...choices.map(([id, name]) => new Option(name, id, false, String(id) === chosen)));
  }
}

/** The landmarks, and then each curve's points. */
function wanted() {
  const [landmarks, names] = [fixedLandmarks(), new Map(before.landmarks)];
  const ids = new Map(landmarks.map(([id]) => [String(id), id]));
  const curves = [...$("curve-rows").children].map((item, number) => {
    const [name, start, end, count] = [...item.children].map((field) => field.value.trim());
    const points = Array.from({ length: count }, (_, at) => item.points[at] ?? `new ${number} ${at}`);
    const isAsBefore = curveOf(points[0])?.name === name;
    landmarks.push(...points.map((id, at) => [id, isAsBefore ? names.get(id) : `${name}_${at + 1}`]));
    return { name, points, start: ids.get(start) ?? null, end: ids.get(end) ?? null };
  });
  return { landmarks, curves };
}

export function openLandmarks() {
  const { landmarks, curves } = (before = current());
  $("landmark-rows").replaceChildren(...landmarks.filter(([id]) => !curveOf(id)).map(row));
  if (landmarks.length) {
    $("new-names").value = ""; // but a first list that Escape has closed is not lost
    $("curve-rows").replaceChildren(...curves.map(curveRow));
  }
  offerEnds();
  $("new-names").rows = landmarks.length ? 2 : 8;
  $("start-from-file").hidden = landmarks.length > 0 || !labelFiles().length;
  $("landmarks-dialog").showModal();
}

function newNames(existing) {
  const lines = $("new-names")
    .value.split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const count = !existing && lines.length === 1 && /^\d+$/.test(lines[0]) ? Number(lines[0]) : 0;
  return count ? Array.from({ length: Math.min(count, MOST_NUMBERED + 1) }, (_, at) => String(at + 1)) : lines;
}

/** A landmark that has been removed has no id here, and the server knows it by its name. Returns what is now. */
async function setLandmarks(before, { landmarks, curves }) {
  const [present, places] = [landmarkIds(), new Map(landmarks.map(([id], at) => [id, at]))];
  const place = (id) => places.get(id) ?? null;
  await request("landmarks", {
    before: before.landmarks,
    after: landmarks.map(([id, name]) => [present.includes(id) ? id : null, name]),
    curves: curves.map(({ name, points, start, end }) => [name, points.map(place), place(start), place(end)]),
  });
  await refresh();
  chooseInstance(editor.instance);
  return current();
}

onSubmit($("new-names").form, async () => {
  const old = before;
  const now = await setLandmarks(old, wanted());
  if (!old.landmarks.length || JSON.stringify(old) === JSON.stringify(now)) return;
  record({
    name: "the change to the landmarks",
    undo: () => setLandmarks(now, old),
    redo: () => setLandmarks(old, now),
  });
});

$("new-names").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
};
$("new-names").oninput = $("landmark-rows").oninput = $("landmark-rows").onclick = offerEnds;
$("add-curve").onclick = () => {
  $("curve-rows").appendChild(curveRow({})).firstChild.focus();
  offerEnds();
};
$("open-landmarks").onclick = openLandmarks;
