// Every command, with its keys. The buttons, the keyboard and the list of keys all come from this one table.

import { cellKey, instanceIds } from "./cells.js";
import { $, element } from "./dom.js";
import { canEdit, chooseInstance, chooseLandmark, editor, history, pointOf, redo, shown, undo } from "./editor.js";
import * as edits from "./edits.js";
import { landmarkIds, project } from "./project.js";
import { showNextToDo, step } from "./queue.js";
import { redraw, rendered } from "./rendering.js";
import { stage } from "./stage.js";
import { bringIntoView, fit, view, zoom, zoomTo } from "./viewport.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let tour = {}; // of the model's points

const always = () => true;
const canLabel = () => canEdit() && project.landmarks.length > 0;
const hasImage = () => editor.image !== null && !editor.loading;

function visit(landmark) {
  chooseLandmark(landmark);
  editor.lastPlaced = null;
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
  if (editor.tool) editor.tool = null;
  else
    chooseInstance(instanceIds(shown()).includes(editor.instance) ? editor.instance : (instanceIds(shown())[0] ?? 1));
}

function resetWindow() {
  $("brightness").value = $("contrast").value = 0;
}

const COMMANDS = {
  accept: {
    keys: ["Enter"],
    does: "Accept, and go to the next image to do",
    when: canLabel,
    once: true,
    run: () => edits.accept() && showNextToDo(),
  },
  skip: {
    keys: ["X"],
    does: "Skip this image, or take it back",
    when: hasImage,
    once: true,
    run: () => edits.toggleSkip() && showNextToDo(),
    pressed: () => editor.cells.skip,
  },
  previousImage: { keys: ["A", "PageUp"], does: "The previous image in the list", when: always, run: () => step(-1) },
  nextImage: { keys: ["D", "PageDown"], does: "The next image in the list", when: always, run: () => step(1) },
  previousLandmark: {
    keys: ["W"],
    does: "The previous landmark",
    when: canLabel,
    run: () => visit(after(landmarkIds(), editor.landmark, -1)),
  },
  nextLandmark: {
    keys: ["S"],
    does: "The next landmark",
    when: canLabel,
    run: () => visit(after(landmarkIds(), editor.landmark)),
  },
  doubtful: { keys: ["E"], does: "The model's points, most doubtful first", when: canLabel, run: nextDoubtful },
  hide: {
    keys: ["H"],
    does: "The landmark is not visible",
    when: () => canLabel() && editor.landmark !== null,
    once: true,
    run: () => edits.place(null),
  },
  erase: { keys: ["Delete", "Backspace"], does: "Erase the point", when: canLabel, run: edits.erase },
  useModel: {
    keys: ["M"],
    does: "Take the newest model's points where you placed none",
    when: () => canLabel() && instanceIds(editor.suggestion ?? {}).length > 0,
    run: edits.useModel,
  },
  undo: { keys: ["Ctrl+Z"], does: "Undo", when: () => history.done.length > 0, run: undo },
  redo: { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], does: "Redo", when: () => history.undone.length > 0, run: redo },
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
    once: true,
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
  cancel: { keys: ["Escape"], does: "Let go of the point or the tool", when: canEdit, run: cancel },
  zoomIn: { keys: ["+", "="], does: "Zoom in", when: canEdit, run: () => zoom(1.5) },
  zoomOut: { keys: ["-"], does: "Zoom out", when: canEdit, run: () => zoom(1 / 1.5) },
  zoomToPoint: { keys: ["Z"], does: "Zoom to the point, or the pointer", when: canEdit, run: zoomToPoint },
  fit: { keys: ["F"], does: "Fit the image to the window", when: canEdit, run: () => fit(editor.picture) },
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

function run(command) {
  if (!command.when() || editor.preview) return;
  command.run();
  redraw();
}

/** Shift counts only with Ctrl or a named key, since layouts differ in which signs need it. */
function keyName({ key, ctrlKey, metaKey, shiftKey }) {
  const control = ctrlKey || metaKey;
  const shift = shiftKey && (control || key.length > 1);
  return `${control ? "Ctrl+" : ""}${shift ? "Shift+" : ""}${key.length === 1 ? key.toUpperCase() : key}`;
}

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=range], [type=checkbox]), textarea, select");
  const onControl = event.target.matches("button, summary")
    ? event.key === "Enter"
    : event.target.matches("[type=range]") && event.key in ARROWS;
  if (typing || onControl || document.querySelector("dialog[open]")) return;
  const command = Object.values(COMMANDS).find(({ keys }) => keys.includes(keyName(event)));
  if (event.key in ARROWS && !event.ctrlKey && !event.metaKey) {
    const pixels = event.shiftKey ? 10 : event.altKey ? 0.1 : 1;
    stage.followsKeys = true;
    run({ when: canLabel, run: () => edits.nudge(...ARROWS[event.key].map((sign) => sign * pixels)) });
  } else if (!command || event.altKey) {
    return;
  } else if (!(command.once && event.repeat)) {
    $("canvas").focus(); // so that the arrows move the point next, and not a slider
    run(command);
  }
  event.preventDefault();
});

const buttons = [...document.querySelectorAll("[data-command]")].map((button) => [
  button,
  COMMANDS[button.dataset.command],
]);
for (const [button, command] of buttons) {
  Object.assign(button, { title: `${command.does} (${command.keys[0]})`, onclick: () => run(command) });
}

const rows = [
  ["Arrows", "Move the point by a pixel; with Shift by 10, with Alt by 0.1"],
  ...Object.values(COMMANDS).map(({ keys, does }) => [keys[0], does]),
];
$("keys").append(...rows.flatMap(([keys, does]) => [element("dt", {}, keys), element("dd", {}, does)]));

rendered(() => {
  for (const [button, command] of buttons) {
    button.disabled = !command.when();
    if (command.pressed) button.setAttribute("aria-pressed", Boolean(command.pressed()));
  }
});
