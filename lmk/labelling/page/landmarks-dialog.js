// Naming the landmarks, or taking them with their points from a file.

import { request } from "./api.js";
import { $, element, onSubmit } from "./dom.js";
import { chooseInstance, editor } from "./editor.js";
import { record } from "./history.js";
import { labelFiles } from "./import-dialog.js";
import { landmarkIds, project, refresh } from "./project.js";

const MOST_NUMBERED = 2000;

let before = [];

function row([id, name]) {
  const button = (text, title, onclick) =>
    element("button", { type: "button", title, ariaLabel: title, onclick }, text);
  const item = element(
    "li",
    { className: "row", landmark: id },
    element("input", { value: name, ariaLabel: "Name", spellcheck: false }),
    button("↑", "Move up", () => item.previousSibling && item.after(item.previousSibling)),
    button("✕", "Remove", () => item.remove()),
  );
  return item;
}

export function openLandmarks() {
  before = project.landmarks;
  $("landmark-rows").replaceChildren(...before.map(row));
  if (before.length) $("new-names").value = ""; // but a first list that Escape has closed is not lost
  $("new-names").rows = before.length ? 2 : 8;
  $("start-from-file").hidden = before.length > 0 || !labelFiles().length;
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

/** A landmark that has been removed has no id here, and the server knows it by its name. Returns the new list. */
async function setLandmarks(before, after) {
  const present = landmarkIds();
  await request("landmarks", { before, after: after.map(([id, name]) => [present.includes(id) ? id : null, name]) });
  await refresh();
  chooseInstance(editor.instance);
  return project.landmarks;
}

onSubmit($("new-names").form, async () => {
  const kept = [...$("landmark-rows").children].map((item) => [item.landmark, item.firstChild.value]);
  const old = before;
  const now = await setLandmarks(old, [...kept, ...newNames(kept.length).map((name) => [null, name])]);
  if (!old.length || JSON.stringify(old) === JSON.stringify(now)) return;
  record({
    name: "the change to the landmarks",
    undo: () => setLandmarks(now, old),
    redo: () => setLandmarks(old, now),
  });
});

$("new-names").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
};
$("open-landmarks").onclick = openLandmarks;
