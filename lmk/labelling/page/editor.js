// The image that is open: its labels, what is chosen, and the history of edits.

import { request } from "./api.js";
import { applyChanges, cellKey, changesBetween, instanceIds, reversed } from "./cells.js";
import { tell } from "./dom.js";
import { outbox, save, withUnsaved } from "./outbox.js";
import { Picture } from "./picture.js";
import { landmarkIds, project, refresh } from "./project.js";
import { redraw } from "./rendering.js";
import { fit } from "./viewport.js";

export const editor = {
  image: null, // its id
  loading: false,
  picture: null,
  frames: 1,
  fault: null,
  cells: {},
  revision: 0,
  suggestion: null, // the newest model's cells
  offered: null, // those on the screen, until the first edit makes them the image's own
  instance: 1,
  landmark: null, // the one that a click places
  lastPlaced: null, // the one that the arrows move, while the chosen one has no point
  preview: null, // cells, while a point is dragged
  tool: null, // { name, start }, while the ends of a scale bar or a box are clicked
};

export const history = { undone: [], done: [] };

const saved = new Map(); // the revision of our last edit of each image, which an older answer must not hide
let opening = 0;

/** The cells as they are shown. */
export function shown() {
  return editor.preview ?? (instanceIds(editor.cells).length ? editor.cells : { ...editor.offered, ...editor.cells });
}

export const pointOf = (landmark, instance = editor.instance) => shown()[cellKey(instance, landmark)];
export const canEdit = () => Boolean(editor.picture) && !editor.loading;

export async function open(image) {
  const turn = ++opening;
  Object.assign(editor, { image, loading: true, tool: null, preview: null });
  redraw();
  let [reply, picture] = [{ cells: {}, frames: 1, revision: 0, suggestion: null }, null];
  try {
    reply = await request(`images/${image}/open`, {});
    if (reply.picture && turn === opening) picture = await Picture.load(image, reply.picture);
  } catch (error) {
    reply.fault = error.message;
  }
  if (turn !== opening) return;
  const { frames, fault, revision, suggestion } = reply;
  const cells = withUnsaved(image, reply.cells);
  Object.assign(editor, { loading: false, picture, frames, fault, cells, revision, suggestion, offered: suggestion });
  chooseInstance(instanceIds(shown())[0] ?? 1);
  window.history.replaceState(null, "", `#${image}`);
  if (picture) fit(picture);
  if (reply.warning) tell(reply.warning, true);
  if (picture && frames > 1) tell(`This is the first of its ${frames} frames. To label others, use Take frames.`);
}

/** Take in what the model or another tab has changed. Points on the screen never move for a newer model. */
export async function catchUp() {
  const { image, revision } = editor;
  if (editor.loading || !(project.images.get(image)?.revision > revision)) return;
  const reply = await request(`images/${image}`);
  if (editor.image !== image || editor.loading || reply.revision < (saved.get(image) ?? 0)) return;
  const arrives = !instanceIds(editor.suggestion ?? {}).length && !instanceIds(editor.cells).length;
  Object.assign(editor, {
    cells: withUnsaved(image, reply.cells),
    revision: reply.revision,
    suggestion: reply.suggestion,
  });
  if (arrives && instanceIds(reply.suggestion ?? {}).length) {
    editor.offered = reply.suggestion;
    chooseInstance(instanceIds(shown())[0]); // so that clicks meant as the first points do not all move one landmark
    tell("The model has placed the points.");
  }
  redraw();
}

export function chooseInstance(instance) {
  Object.assign(editor, { instance, lastPlaced: null });
  chooseLandmark(landmarkIds().find((id) => !pointOf(id)) ?? null);
}

export function chooseLandmark(landmark) {
  editor.landmark = landmark;
  redraw();
}

/** Make these the image's cells: on the screen, on disk, and as one step of the history. */
export function commit(cells) {
  const changes = changesBetween(editor.cells, cells);
  editor.preview = null;
  if (changes.length) {
    const { image, instance, landmark, lastPlaced } = editor;
    history.done.push({ image, changes, instance, landmark, lastPlaced });
    history.undone.length = 0;
    send(changes);
  }
  redraw();
}

export const undo = () => travel(history.done, history.undone, reversed);
export const redo = () => travel(history.undone, history.done, (changes) => changes);

async function travel(from, to, changesOf) {
  const step = from.at(-1);
  if (!step || editor.loading) return;
  if (step.image !== editor.image) await open(step.image);
  if (step.image !== editor.image || editor.loading) return;
  to.push(from.pop());
  send(changesOf(step.changes));
  if (step.changes.some(([, , after]) => after?.model)) editor.offered ??= editor.suggestion;
  chooseInstance(step.instance);
  if (to === history.undone) Object.assign(editor, { landmark: step.landmark, lastPlaced: step.lastPlaced });
}

function send(changes) {
  editor.cells = applyChanges(editor.cells, changes);
  save(editor.image, changes);
}

outbox.onSaved = (image, { cells, refused, revision }) => {
  saved.set(image, revision);
  if (image === editor.image && !editor.loading) editor.cells = withUnsaved(image, cells);
  if (refused.length) {
    const name = project.images.get(image)?.name;
    tell(
      `Another tab had just changed the same thing in ${name}, and that is kept. To replace it, edit it again.`,
      true,
    );
  }
  if (!outbox.edits.length) refresh();
};
