// Every command, with its keys. The buttons, the keyboard and the list of keys all come from this one table.

import { cellKey, instanceIds } from "./cells.js";
import { $ } from "./dom.js";
import {
  canEdit,
  canView,
  chooseInstance,
  chooseLandmark,
  choosePoint,
  editor,
  hasSeen,
  pointOf,
  reveal,
  shown,
} from "./editor.js";
import * as edits from "./edits.js";
import { canRedo, canUndo, redo, undo } from "./history.js";
import { abandonPress, isPressed } from "./pointer.js";
import { groupOf, landmarkIds, listedIds, project } from "./project.js";
import { showNextToDo, step } from "./queue.js";
import { redraw, rendered } from "./rendering.js";
import { stage } from "./stage.js";
import { bringIntoView, fit, view, zoom, zoomTo } from "./viewport.js";

let tour = {}; // of the model's points

const always = () => true;
export const canLabel = () => canEdit() && project.landmarks.length > 0;
const hasImage = () => editor.image !== null && !editor.loading && !editor.unanswered && !editor.isGone;
const asked = () => editor.target ?? editor.landmark;

function visit(landmark) {
  chooseLandmark(landmark);
  stage.followsKeys = true;
  if (pointOf(landmark)?.xy) bringIntoView(pointOf(landmark).xy);
}

function after(items, current, by = 1) {
  const at = items.indexOf(current);
  return items.at(at < 0 ? Math.min(by, 0) : (at + by) % items.length);
}

function nextDoubtful() {
  const points = instanceIds(shown()).flatMap((instance) =>
    landmarkIds().map((id) => ({ instance, id, ...pointOf(id, instance) })),
  );
  const queue = points.filter((point) => point.model).sort((a, b) => (b.error ?? 1e9) - (a.error ?? 1e9));
  // The tour goes on from its last stop, though the user may have corrected that point since.
  if (tour.picture !== editor.picture || queue.every((point) => tour.seen.has(cellKey(point.instance, point.id)))) {
    tour = { picture: editor.picture, seen: new Set() };
  }
  const next = queue.find((point) => !tour.seen.has(cellKey(point.instance, point.id)));
  if (!next) return;
  tour.seen.add(cellKey(next.instance, next.id));
  editor.instance = next.instance;
  visit(next.id);
}

function zoomToPoint() {
  const chosen = editor.landmark !== null && pointOf(editor.landmark)?.xy;
  zoomTo(chosen || (stage.pointer ? view.toImage(stage.pointer) : view.centre));
}

function toggleTool(name) {
  editor.tool = editor.tool?.name === name ? null : { name, start: null };
}

function toggleMagnifier() {
  stage.magnifies = !stage.magnifies;
  localStorage.setItem("magnifier", stage.magnifies ? "on" : "off");
}

function cancel() {
  if (isPressed()) abandonPress();
  else if (editor.tool) editor.tool = null;
  else
    chooseInstance(instanceIds(shown()).includes(editor.instance) ? editor.instance : (instanceIds(shown())[0] ?? 1));
}

function resetWindow() {
  $("brightness").value = $("contrast").value = 0;
}

/** A curve that is being traced is ended first, and points that are hidden are shown. */
function accept() {
  if (editor.trace) return choosePoint(editor.landmark);
  if (stage.showsLabels) return edits.accept() && showNextToDo();
  stage.showsLabels = true;
  reveal();
}

/** One that `repeats` goes on while its key is held, and takes a double click as two clicks. */
export const COMMANDS = {
  accept: {
    keys: ["Enter"],
    does: "End the curve, or accept and go to the next image to do",
    when: () => (editor.cells.skip ? hasImage() : canLabel()) && hasSeen(),
    run: accept,
  },
  skip: {
    keys: ["X"],
    does: "Skip this image, or take it back",
    when: () => hasImage() && hasSeen(),
    run: () => edits.toggleSkip() && showNextToDo(),
    pressed: () => editor.cells.skip,
  },
  previousImage: {
    keys: ["A", "PageUp"],
    does: "The previous image in the list",
    when: always,
    repeats: true,
    run: () => step(-1),
  },
  nextImage: {
    keys: ["D", "PageDown"],
    does: "The next image in the list",
    when: always,
    repeats: true,
    run: () => step(1),
  },
  previousLandmark: {
    keys: ["W"],
    does: "The previous landmark",
    when: canLabel,
    repeats: true,
    run: () => visit(after(listedIds(), groupOf(editor.landmark)[0], -1)),
  },
  nextLandmark: {
    keys: ["S"],
    does: "The next landmark",
    when: canLabel,
    repeats: true,
    run: () => visit(after(listedIds(), groupOf(editor.landmark)[0])),
  },
  doubtful: { keys: ["E"], does: "The model's points, most doubtful first", when: canLabel, run: nextDoubtful },
  hide: {
    keys: ["H"],
    does: "The landmark is not visible",
    when: () => canLabel() && asked() !== null,
    run: () => edits.place(asked(), null),
  },
  erase: {
    keys: ["Delete", "Backspace"],
    does: "Erase the chosen point",
    when: () => canLabel() && Boolean(pointOf(editor.landmark)),
    run: edits.erase,
  },
  useModel: {
    keys: ["M"],
    does: "Take the newest model's points where you placed none",
    when: () => canLabel() && instanceIds(editor.suggestion ?? {}).length > 0,
    run: edits.useModel,
  },
  undo: { keys: ["Ctrl+Z"], does: "Undo", when: canUndo, repeats: true, run: undo },
  redo: { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], does: "Redo", when: canRedo, repeats: true, run: redo },
  addInstance: { keys: ["N"], does: "Add a specimen to this image", when: canLabel, run: edits.addInstance },
  nextInstance: {
    keys: ["I"],
    does: "The next specimen in this image",
    when: canLabel,
    run: () => chooseInstance(after(instanceIds(shown()), editor.instance) ?? 1),
  },
  removeInstance: {
    keys: ["Shift+Delete", "Shift+Backspace"],
    does: "Remove the specimen's points",
    when: canLabel,
    run: edits.removeInstance,
  },
  box: {
    keys: ["B"],
    does: "Draw the specimen's box",
    when: canLabel,
    run: () => toggleTool("box"),
    pressed: () => editor.tool?.name === "box",
  },
  ruler: {
    keys: ["R"],
    does: "Set the scale from a known length",
    when: canEdit,
    run: () => toggleTool("ruler"),
    pressed: () => editor.tool?.name === "ruler",
  },
  cancel: { keys: ["Escape"], does: "Let go of the point, the drag or the tool", when: canView, run: cancel },
  zoomIn: { keys: ["+", "="], does: "Zoom in", when: canView, repeats: true, run: () => zoom(1.5) },
  zoomOut: { keys: ["-"], does: "Zoom out", when: canView, repeats: true, run: () => zoom(1 / 1.5) },
  zoomToPoint: { keys: ["Z"], does: "Zoom to the point, or the pointer", when: canView, run: zoomToPoint },
  fit: { keys: ["F"], does: "Fit the image to the window", when: canView, run: () => fit(editor.picture) },
  magnifier: {
    keys: ["G"],
    does: "Show or hide the magnifier",
    when: always,
    run: toggleMagnifier,
    pressed: () => stage.magnifies,
  },
  labels: {
    keys: ["V"],
    does: "Show or hide the points",
    when: always,
    run: () => (stage.showsLabels = !stage.showsLabels),
  },
  resetWindow: { keys: ["0"], does: "Reset brightness and contrast", when: always, run: resetWindow },
  help: { keys: ["?"], does: "This list", when: always, run: () => $("help-dialog").showModal() },
};

/** While the hand is on the image, nothing changes under it. */
export function run(command) {
  if (!command.when() || (isPressed() && command !== COMMANDS.cancel)) return;
  command.run();
  redraw();
}

const buttons = [...document.querySelectorAll("[data-command]")].map((button) => [
  button,
  COMMANDS[button.dataset.command],
]);
for (const [button, command] of buttons) {
  Object.assign(button, { title: `${command.does} (${command.keys[0]})`, onclick: () => run(command) });
  button.toggleAttribute("data-repeats", Boolean(command.repeats));
}

rendered(() => {
  for (const [button, command] of buttons) {
    button.disabled = !command.when();
    if (command.pressed) button.setAttribute("aria-pressed", Boolean(command.pressed()));
  }
});
