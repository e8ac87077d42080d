// What the user can do to the open image's labels.

import { cellKey, cellsWhere, instanceIds } from "./cells.js";
import { clamp, distance, tell } from "./dom.js";
import {
  applyEdit,
  chooseInstance,
  chooseLandmark,
  choosePoint,
  editor,
  firstLacking,
  offerSuggestion,
  pointOf,
  shown,
} from "./editor.js";
import { amend, lastStep, record } from "./history.js";
import { chainOf, curveOf, groupOf, landmarkIds, project } from "./project.js";
import { evenly, spline } from "./splines.js";

const rounded = (value) => Math.round(value * 100) / 100;
const edit = (change) => record(applyEdit(change));

let lastNudge = null; // its step

const xyIn = (cells, landmark) => cells[cellKey(editor.instance, landmark)]?.xy;

/** A person's points for these landmarks. A null position means that it is not visible. */
function cellsFor(landmarks, positions) {
  const { width, height } = editor.picture;
  // Not beyond the outer pixels' centres: geomorph takes a negative coordinate for a missing point.
  const within = (xy) => xy && [clamp(xy[0], 0, width - 1), clamp(xy[1], 0, height - 1)].map(rounded);
  return Object.fromEntries(
    landmarks.map((id, at) => [cellKey(editor.instance, id), { xy: within(positions[at] ?? null) }]),
  );
}

/** A curve's points, evenly spaced on a smooth line through these knots and its end landmarks. */
function curveCells(cells, { start, points, end }, knots) {
  const [first, last] = [start, end].map((id) => (xyIn(cells, id) ? [xyIn(cells, id)] : []));
  const line = spline([...first, ...knots, ...last]);
  if (line.length < 2) return {};
  return cellsFor(points, evenly(line, first.length + points.length + last.length).slice(first.length));
}

/** The point's neighbours follow it part of the way. */
function bentCurve(cells, curve, landmark, position) {
  const [moved, from] = [curve.points.indexOf(landmark), xyIn(cells, landmark)];
  const reach = Math.max(curve.points.length / 6, 2);
  const knots = curve.points.map((id, at) => {
    const share = Math.cos((Math.PI / 2) * Math.min(Math.abs(at - moved) / reach, 1)) ** 2;
    return xyIn(cells, id).map((value, axis) => value + share * (position[axis] - from[axis]));
  });
  return curveCells(cells, curve, knots);
}

/** The shown cells, with a person's point for this landmark. The curves that it is on, or ends, stay evenly spaced. */
export function withPoint(landmark, position) {
  const before = shown();
  if (!position) return { ...before, ...cellsFor(groupOf(landmark), []) };
  const cells = { ...before, ...cellsFor([landmark], [position]) };
  for (const curve of project.curves) {
    const knots = curve.points.map((id) => xyIn(before, id));
    if (!chainOf(curve).includes(landmark) || !knots.every(Boolean)) continue;
    if (curve.points.includes(landmark)) return { ...cells, ...bentCurve(before, curve, landmark, position) };
    for (const [key, { xy }] of Object.entries(curveCells(cells, curve, knots))) cells[key] = { ...cells[key], xy };
  }
  return cells;
}

/** One more click along the curve that is to be placed. With none, it starts as a straight line between its ends. */
export function trace(...clicks) {
  edit(() => {
    Object.assign(editor, { landmark: editor.target, trace: [...(editor.trace ?? []), ...clicks] });
    editor.cells = { ...shown(), ...curveCells(shown(), curveOf(editor.target), editor.trace) };
  });
}

function putPoint(landmark, position) {
  editor.cells = withPoint(landmark, position);
  choosePoint(landmark);
}

export function place(landmark, position) {
  if (landmarkIds().includes(landmark)) edit(() => putPoint(landmark, position));
}

/** Of the chosen point. All the moves of a key that is held are one step. Returns whether there is such a point. */
export function nudge([across, down], isHeld) {
  const xy = pointOf(editor.landmark)?.xy;
  if (!xy) return false;
  const origin = isHeld && lastNudge === lastStep() ? lastNudge?.origin : undefined;
  const step = applyEdit(() => putPoint(editor.landmark, [xy[0] + across, xy[1] + down]), origin);
  if (step) (origin ? amend : record)((lastNudge = step));
  return true;
}

export function erase() {
  edit(() => {
    dropCells((key) => groupOf(editor.landmark).some((id) => key === cellKey(editor.instance, id)));
    chooseLandmark(editor.landmark);
  });
}

export function removeInstance() {
  edit(() => {
    dropCells((key) => parseInt(key) === editor.instance);
    chooseInstance(instanceIds(shown())[0] ?? 1);
  });
}

function dropCells(test) {
  editor.cells = cellsWhere(shown(), (key) => !test(key));
  editor.offered = null; // or else the model's points would come back once the last one has gone
}

/** Its id is the time, so that two tabs do not both take the same. */
export function addInstance() {
  if (instanceIds(shown()).includes(editor.instance)) chooseInstance(Date.now());
}

export function setBox([x0, y0], [x1, y1]) {
  const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)].map(rounded);
  const others = cellsWhere(shown(), (key) => key !== cellKey(editor.instance, "box"));
  const hasArea = box[2] - box[0] >= 1 && box[3] - box[1] >= 1;
  edit(() => (editor.cells = hasArea ? { ...others, [cellKey(editor.instance, "box")]: box } : others));
}

/** Null removes it. The model's points stay a mere offer, which a newer model may replace. Returns the step. */
export function applyScale(scale) {
  return applyEdit(() => (editor.cells = cellsWhere({ ...editor.cells, scale }, (_, value) => value !== null)));
}

/** The newest model's points, wherever the person has placed none. */
export function useModel() {
  const [suggested, own] = [instanceIds(editor.suggestion ?? {}), instanceIds(editor.cells)];
  edit(() => {
    if (own.length) takePoints(suggested);
    else offerSuggestion();
    chooseInstance(own.length ? editor.instance : suggested[0]);
  });
}

/** For the chosen instance, from the nearest of those that are suggested. */
function takePoints(suggested) {
  const nearest = suggested.reduce((best, id) => (distanceTo(id) < distanceTo(best) ? id : best));
  const points = landmarkIds()
    .filter((id) => (!pointOf(id) || pointOf(id).model) && editor.suggestion[cellKey(nearest, id)])
    .map((id) => [cellKey(editor.instance, id), editor.suggestion[cellKey(nearest, id)]]);
  const cells = Object.fromEntries(points);
  if (points.length)
    Object.assign(editor, { cells: { ...editor.cells, ...cells }, seen: { round: editor.round, cells } });
}

/** Between the chosen instance's points and those of a suggested one. */
function distanceTo(suggested) {
  const pairs = landmarkIds().map((id) => [pointOf(id)?.xy, editor.suggestion[cellKey(suggested, id)]?.xy]);
  return pairs.reduce((sum, [a, b]) => sum + (a && b ? distance(a, b) : 0), 0);
}

/** The model's points become the person's, unless the image is skipped. Returns whether it is finished. */
export function accept() {
  if (editor.cells.skip) return true;
  const lacking = firstLacking();
  if (lacking) {
    if (lacking.instance !== editor.instance) chooseInstance(lacking.instance);
    editor.target = lacking.landmark;
    tell(`“${lacking.name}” has no point yet. Click it, or press H if it is not visible.`);
    return false;
  }
  const cells = Object.entries(shown()).map(([key, value]) => [key, value.model ? { xy: value.xy } : value]);
  edit(() => (editor.cells = Object.fromEntries(cells)));
  return true;
}

/** Returns whether the image is now skipped. Its points are kept. */
export function toggleSkip() {
  const { skip, ...rest } = editor.cells;
  edit(() => (editor.cells = skip ? rest : { ...rest, skip: true }));
  return !skip;
}
