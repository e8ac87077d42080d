// What the user can do to the open image's labels.

import { cellKey, cellsWhere, instanceIds } from "./cells.js";
import { clamp, tell } from "./dom.js";
import { chooseInstance, chooseLandmark, commit, editor, pointOf, shown } from "./editor.js";
import { landmarkIds, project } from "./project.js";

const rounded = (value) => Math.round(value * 100) / 100;

/** The shown cells, with a person's point for this landmark. A null position means that it is not visible. */
export function withPoint(landmark, position) {
  const { width, height } = editor.picture;
  // Not beyond the outer pixels' centres: geomorph takes a negative coordinate for a missing point.
  const xy = position && [clamp(position[0], 0, width - 1), clamp(position[1], 0, height - 1)].map(rounded);
  return { ...shown(), [cellKey(editor.instance, landmark)]: { xy } };
}

/** A first placing moves on to the next landmark that has no point. A correction stays. */
export function place(position) {
  const [landmark, ids] = [editor.landmark, landmarkIds()];
  if (!ids.includes(landmark)) return;
  const isNew = !pointOf(landmark);
  commit(withPoint(landmark, position));
  editor.lastPlaced = landmark;
  const at = ids.indexOf(landmark);
  if (isNew) chooseLandmark([...ids.slice(at), ...ids].find((id) => !pointOf(id)) ?? null);
}

/** The landmark that the arrows move. */
export const movable = () => [editor.landmark, editor.lastPlaced].find((id) => id !== null && pointOf(id)?.xy) ?? null;

export function nudge(across, down) {
  const landmark = movable();
  if (landmark === null) return;
  const [x, y] = pointOf(landmark).xy;
  commit(withPoint(landmark, [x + across, y + down]));
}

export function erase() {
  const landmark = [editor.landmark, editor.lastPlaced].find((id) => id !== null && pointOf(id));
  if (landmark === undefined) return;
  chooseLandmark(landmark);
  dropCells((key) => key === cellKey(editor.instance, landmark));
}

export function removeInstance() {
  dropCells((key) => parseInt(key) === editor.instance);
  chooseInstance(instanceIds(shown())[0] ?? 1);
}

function dropCells(test) {
  commit(cellsWhere(shown(), (key) => !test(key)));
  editor.offered = null; // or else the model's points would come back once the last one has gone
}

/** Its id is the time, so that two tabs do not both take the same. */
export function addInstance() {
  if (instanceIds(shown()).includes(editor.instance)) chooseInstance(Date.now());
}

export function setBox([x0, y0], [x1, y1]) {
  const box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)].map(rounded);
  const others = cellsWhere(shown(), (key) => key !== cellKey(editor.instance, "box"));
  commit(box[2] - box[0] >= 1 && box[3] - box[1] >= 1 ? { ...others, [cellKey(editor.instance, "box")]: box } : others);
}

/** Null removes it. The model's points stay a mere offer, which a newer model may replace. */
export function setScale(scale) {
  commit(cellsWhere({ ...editor.cells, scale }, (_, value) => value !== null));
}

/** The newest model's points, wherever the person has placed none. */
export function useModel() {
  const [suggested, own] = [instanceIds(editor.suggestion ?? {}), instanceIds(editor.cells)];
  if (!own.length) {
    editor.offered = editor.suggestion;
  } else {
    const nearest = suggested.reduce((best, id) => (distanceTo(id) < distanceTo(best) ? id : best));
    const points = landmarkIds()
      .filter((id) => (!pointOf(id) || pointOf(id).model) && editor.suggestion[cellKey(nearest, id)])
      .map((id) => [cellKey(editor.instance, id), editor.suggestion[cellKey(nearest, id)]]);
    commit({ ...editor.cells, ...Object.fromEntries(points) });
  }
  chooseInstance(own.length ? editor.instance : suggested[0]);
}

/** Between the chosen instance's points and those of a suggested one. */
function distanceTo(suggested) {
  const pairs = landmarkIds().map((id) => [pointOf(id)?.xy, editor.suggestion[cellKey(suggested, id)]?.xy]);
  return pairs.reduce((sum, [a, b]) => sum + (a && b ? Math.hypot(a[0] - b[0], a[1] - b[1]) : 0), 0);
}

/** The model's points become the person's. Returns whether the image is finished. */
export function accept() {
  const instances = instanceIds(shown());
  for (const instance of instances.length ? instances : [editor.instance]) {
    const lacking = project.landmarks.find(([id]) => !pointOf(id, instance));
    if (lacking) {
      if (instance !== editor.instance) chooseInstance(instance);
      chooseLandmark(lacking[0]);
      tell(`“${lacking[1]}” has no point yet. Click it, or press H if it is not visible.`);
      return false;
    }
  }
  const cells = Object.entries(shown()).filter(([key]) => key !== "skip");
  commit(Object.fromEntries(cells.map(([key, value]) => [key, value.model ? { xy: value.xy } : value])));
  return true;
}

/** Returns whether the image is now skipped. Its points are kept. */
export function toggleSkip() {
  const { skip, ...rest } = editor.cells;
  commit(skip ? rest : { ...rest, skip: true });
  return !skip;
}
