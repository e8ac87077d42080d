// The mouse, pen or finger on the image. A press that does not move is a click; one that moves drags a point, or pans.

import { instanceIds } from "./cells.js";
import { $, distance } from "./dom.js";
import { canEdit, canView, choosePoint, editor, pointOf, shown } from "./editor.js";
import { place, setBox, trace, withPoint } from "./edits.js";
import { chainOf, curveOf, landmarkIds, project } from "./project.js";
import { redraw } from "./rendering.js";
import { askForLength } from "./scale-dialog.js";
import { evenly } from "./splines.js";
import { redrawStage, stage } from "./stage.js";
import { lookAt, view, zoom } from "./viewport.js";

const [REACH, SLACK] = [9, 3]; // screen pixels: to catch a point, and for the hand's tremor in a click
const canvas = $("canvas");

let [press, released] = [null, null];

export const isPressed = () => press !== null;

export function abandonPress() {
  press = editor.preview = null;
  redraw();
}

function positionOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** A curve can be caught anywhere along it, by the nearest of its own points. */
function handles(curve, instance) {
  const chain = chainOf(curve).map((landmark) => ({ instance, landmark, xy: pointOf(landmark, instance)?.xy }));
  return chain.flatMap((point, at) => {
    const neighbours = point.xy && curve.points.includes(point.landmark) ? [chain[at - 1], chain[at + 1]] : [];
    const spots = neighbours.flatMap((other) => (other?.xy ? evenly([point.xy, other.xy], 17).slice(1, 9) : []));
    return spots.map((spot) => ({ ...point, spot }));
  });
}

/** The chosen point has a head start, so that it can be picked out of a cluster. */
function pointNear(position) {
  const points = instanceIds(shown()).flatMap((instance) => [
    ...landmarkIds().map((landmark) => ({ instance, landmark, xy: pointOf(landmark, instance)?.xy })),
    ...project.curves.flatMap((curve) => handles(curve, instance)),
  ]);
  const isChosen = ({ instance, landmark }) => instance === editor.instance && landmark === editor.landmark;
  const gap = (point) => distance(view.toScreen(point.spot ?? point.xy), position);
  const rank = (point) => gap(point) - SLACK * isChosen(point) + REACH * Boolean(curveOf(point.landmark));
  const near = points.filter((point) => point.xy && gap(point) <= REACH).sort((a, b) => rank(a) - rank(b));
  return canEdit() && stage.showsLabels && !editor.tool ? near[0] : undefined;
}

/** Its end landmarks are on it already. A click on the last one ends it. */
function traceAt(position, { start, end }) {
  const isOn = (id) => pointOf(id)?.xy && distance(view.toScreen(pointOf(id).xy), position) <= REACH;
  const [begins, ends] = [!editor.trace && isOn(start), isOn(end)];
  trace(...(begins || ends ? [] : [view.toImage(position)]));
  if (ends && !begins) choosePoint(editor.landmark);
}

function click(position, caught) {
  const [xy, { tool, picture }] = [view.toImage(position), editor];
  if (tool && !tool.start) {
    tool.start = xy;
  } else if (tool?.name === "ruler") {
    tool.end = xy;
    askForLength(distance(tool.start, xy));
  } else if (tool) {
    editor.tool = null;
    setBox(tool.start, xy);
  } else if (editor.target === null) {
    if (caught) choosePoint(caught.landmark, caught.instance);
  } else if ([picture.width, picture.height].every((side, axis) => xy[axis] >= -0.5 && xy[axis] <= side - 0.5)) {
    if (curveOf(editor.target)) traceAt(position, curveOf(editor.target));
    else place(editor.target, xy);
  }
  redraw();
}

function cursor() {
  if (press?.moved && !press.caught) return "grabbing";
  if (!canEdit()) return "default";
  if (press?.moved || editor.tool || editor.target !== null) return "crosshair";
  return pointNear(stage.pointer) ? "move" : "default";
}

canvas.onpointerdown = (event) => {
  if (!canView() || press) return;
  canvas.setPointerCapture(event.pointerId);
  const [start, { picture }] = [positionOf(event), editor];
  const caught = event.button === 0 ? pointNear(start) : undefined;
  press = { id: event.pointerId, start, picture, centre: view.centre, caught, moved: false, to: null };
};

const isOfPress = (event) => press?.id === event.pointerId && press.picture === editor.picture && canView();

canvas.onpointermove = (event) => {
  Object.assign(stage, { pointer: positionOf(event), followsKeys: false });
  canvas.style.cursor = cursor();
  redrawStage();
  if (!isOfPress(event) || !(press.moved ||= distance(stage.pointer, press.start) > SLACK)) return;
  const shift = stage.pointer.map((value, axis) => (value - press.start[axis]) / view.scale);
  if (!press.caught) return lookAt(press.centre.map((value, axis) => value - shift[axis]));
  choosePoint(press.caught.landmark, press.caught.instance);
  press.to = press.caught.xy.map((value, axis) => value + shift[axis]);
  editor.preview = null; // a curve bends from where it was
  editor.preview = withPoint(press.caught.landmark, press.to);
};

canvas.onpointerup = (event) => {
  released = isOfPress(event) ? press : null;
  if (press?.id === event.pointerId) abandonPress();
  if (released?.to && canEdit()) place(released.caught.landmark, released.to);
};

// It comes only for the main button, and not for the second of a double click.
canvas.onclick = () => {
  if (released && !released.moved && canEdit()) click(released.start, released.caught);
  released = null;
};

canvas.onpointercancel = abandonPress;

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
