// The mouse, pen or finger on the image. A press that does not move is a click; one that moves drags a point, or pans.

import { instanceIds } from "./cells.js";
import { $ } from "./dom.js";
import { canEdit, chooseLandmark, commit, editor, pointOf, shown } from "./editor.js";
import { place, setBox, withPoint } from "./edits.js";
import { landmarkIds } from "./project.js";
import { redraw } from "./rendering.js";
import { askForLength } from "./scale-dialog.js";
import { redrawStage, stage } from "./stage.js";
import { lookAt, view, zoom } from "./viewport.js";

const [REACH, SLACK] = [9, 3]; // screen pixels: to catch a point, and for the hand's tremor in a click
const canvas = $("canvas");

let press = null;

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function positionOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

function pointNear(position) {
  const points = instanceIds(shown()).flatMap((instance) =>
    landmarkIds().map((landmark) => ({ instance, landmark, xy: pointOf(landmark, instance)?.xy })),
  );
  const gap = (point) => (point?.xy ? distance(view.toScreen(point.xy), position) : Infinity);
  const nearest = points.reduce((best, point) => (gap(point) < gap(best) ? point : best), null);
  return stage.showsLabels && !editor.tool && gap(nearest) <= REACH ? nearest : null;
}

function choose({ instance, landmark }) {
  Object.assign(editor, { instance, lastPlaced: null });
  chooseLandmark(landmark);
}

function click(position, caught) {
  const [xy, { tool, picture }] = [view.toImage(position), editor];
  const isChosen = caught?.instance === editor.instance && caught.landmark === editor.landmark;
  if (tool && !tool.start) {
    tool.start = xy;
  } else if (tool?.name === "ruler") {
    tool.end = xy;
    askForLength(distance(tool.start, xy));
  } else if (tool) {
    editor.tool = null;
    setBox(tool.start, xy);
  } else if (caught && !isChosen && (editor.landmark === null || pointOf(editor.landmark))) {
    choose(caught); // but a landmark that has no point yet may lie right beside another
  } else if ([picture.width, picture.height].every((side, axis) => xy[axis] >= -0.5 && xy[axis] <= side - 0.5)) {
    place(xy);
  }
  redraw();
}

canvas.onpointerdown = (event) => {
  if (!canEdit() || press) return;
  canvas.setPointerCapture(event.pointerId);
  const [start, isMain] = [positionOf(event), event.button === 0];
  press = { start, isMain, image: editor.image, centre: view.centre, caught: isMain && pointNear(start), moved: false };
};

canvas.onpointermove = (event) => {
  Object.assign(stage, { pointer: positionOf(event), followsKeys: false });
  canvas.style.cursor = press?.moved && !press.caught ? "grabbing" : "";
  redrawStage();
  if (!press || press.image !== editor.image || !(press.moved ||= distance(stage.pointer, press.start) > SLACK)) return;
  const shift = stage.pointer.map((value, axis) => (value - press.start[axis]) / view.scale);
  if (!press.caught) return lookAt(press.centre.map((value, axis) => value - shift[axis]));
  choose(press.caught);
  editor.preview = withPoint(
    press.caught.landmark,
    press.caught.xy.map((value, axis) => value + shift[axis]),
  );
};

canvas.onpointerup = () => {
  if (press?.image === editor.image && canEdit()) {
    if (editor.preview) commit(editor.preview);
    else if (press.isMain && !press.moved) click(press.start, press.caught || null);
  }
  press = null;
};

canvas.onpointercancel = () => {
  press = editor.preview = null;
  redraw();
};

canvas.onpointerleave = () => {
  stage.pointer = null;
  redrawStage();
};

canvas.oncontextmenu = (event) => event.preventDefault(); // the right button pans

canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    // A trackpad's pinch comes as a wheel with Ctrl, in small steps. Some browsers count lines.
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    if (editor.picture && !press) zoom(2 ** (-pixels / 300), positionOf(event));
  },
  { passive: false },
);
