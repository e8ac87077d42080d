// The image that is open: its labels, what is chosen, and the edits to it.

import { NoAnswer, request } from "./api.js";
import { applyChanges, cellKey, changesBetween, instanceIds } from "./cells.js";
import { tell } from "./dom.js";
import { outbox, save, withUnsaved } from "./outbox.js";
import { Picture } from "./picture.js";
import { landmarkIds, nameOf, project, refresh } from "./project.js";
import { redraw } from "./rendering.js";
import { fit } from "./viewport.js";

const GLANCE = 300; // milliseconds: a key that follows a new picture any sooner was meant for the one before

export const editor = {
  image: null, // its id
  loading: false,
  isGone: false, // from the folder
  unanswered: false, // it could not be opened, and will be once the server is back
  shownAt: 0, // when what is on the screen appeared
  picture: null,
  frames: 1,
  fault: null,
  cells: {},
  revision: 0,
  question: null, // that must be answered before it is edited
  suggestion: null, // the newest model's cells
  round: 0, // of training, which gave that model
  offered: null, // those on the screen, until the first edit makes them the image's own
  seen: null, // { round, cells }: the model's points that were last put on the screen, by which it is judged
  instance: 1,
  landmark: null, // the chosen one, on which the keys act
  target: null, // the landmark that the next click places
  trace: null, // the clicks so far, while that is a curve
  preview: null, // cells, while a point is dragged
  tool: null, // { name, start }, while the ends of a scale bar or a box are clicked
};

const saved = new Map(); // the revision of our last edit of each image, which an older answer must not hide
let opening = 0;

/** The cells as they are shown. */
export function shown() {
  return editor.preview ?? (instanceIds(editor.cells).length ? editor.cells : { ...editor.offered, ...editor.cells });
}

export const pointOf = (landmark, instance = editor.instance) => shown()[cellKey(instance, landmark)];
export const canView = () => Boolean(editor.picture) && !editor.loading;
export const canEdit = () => canView() && !editor.question;
export const hasSeen = () => performance.now() - editor.shownAt >= GLANCE;

/** Something new is on the screen, which the user must see before accepting or skipping it. */
export function reveal() {
  editor.shownAt = performance.now();
  setTimeout(redraw, GLANCE + 20);
  redraw();
}

/** What is on the screen is about to go, and takes no further verdict. */
export function withdraw() {
  editor.shownAt = Infinity;
  redraw();
}

export async function open(image) {
  const turn = ++opening;
  Object.assign(editor, { image, loading: true, tool: null, preview: null });
  redraw();
  let [reply, picture] = [{ cells: {}, frames: 1, revision: 0, suggestion: null }, null];
  try {
    reply = await request(`images/${image}/open`, {});
    if (reply.picture && turn === opening) picture = await Picture.load(image, reply.picture);
  } catch (error) {
    Object.assign(reply, { fault: error.message, unanswered: error instanceof NoAnswer });
  }
  if (reply.gone) await refresh();
  if (turn !== opening) return;
  if (reply.successor) return open(reply.successor);
  const { frames, fault, gone, unanswered } = reply;
  Object.assign(editor, { loading: false, isGone: Boolean(gone), unanswered, picture, frames, fault });
  Object.assign(editor, { offered: null, seen: null });
  takeIn(reply);
  if (canEdit() && !instanceIds(editor.cells).length) offerSuggestion();
  chooseInstance(instanceIds(shown())[0] ?? 1);
  reveal();
  history.replaceState(null, "", `#${image}`);
  if (picture) fit(picture);
  if (picture && frames > 1) tell(`This is the first of its ${frames} frames. To label others, use Take frames.`);
}

function takeIn({ cells, revision, question, suggestion, round }) {
  Object.assign(editor, { cells: withUnsaved(editor.image, cells), revision, question, suggestion, round });
}

export function offerSuggestion() {
  const { suggestion, round } = editor;
  if (suggestion) Object.assign(editor, { offered: suggestion, seen: { round, cells: suggestion } });
}

/** Take in what the folder, the model or another tab has changed. Points on the screen never move for a newer model. */
export async function catchUp() {
  const { image, revision } = editor;
  if (image === null || editor.loading || project.fault) return;
  const summary = project.images.get(image);
  const isNewer = summary?.revision > revision;
  if (editor.unanswered || editor.isGone !== !summary || (editor.fault && isNewer)) return open(image);
  if (!isNewer) return;
  const reply = await request(`images/${image}`);
  if (editor.image !== image || editor.loading || reply.revision < (saved.get(image) ?? 0)) return;
  const [hadSuggestion, before] = [instanceIds(editor.suggestion ?? {}).length > 0, shown()];
  if (reply.question && !editor.question) reveal();
  takeIn(reply);
  if (!hadSuggestion && instanceIds(editor.suggestion ?? {}).length && canEdit() && !instanceIds(editor.cells).length) {
    offerSuggestion();
    tell("The model has placed the points.");
  }
  if (changesBetween(before, shown()).length) {
    // So that a click meant for a first point does not move one that has just arrived.
    const instances = instanceIds(shown());
    if (!instanceIds(before).length || !instances.length) chooseInstance(instances[0] ?? 1);
    else if (editor.target === null || !before[cellKey(editor.instance, editor.target)]) choosePoint(editor.landmark);
    reveal();
  }
  redraw();
}

/** The first landmark that has no point, from this one on and then from the start. */
function nextUnplaced(from) {
  const ids = landmarkIds();
  return [...ids.slice(Math.max(ids.indexOf(from), 0)), ...ids].find((id) => !pointOf(id)) ?? null;
}

/** The first point that some specimen lacks, if any: such an image is not exported. */
export function firstLacking() {
  const instances = instanceIds(shown());
  for (const instance of instances.length ? instances : [editor.instance]) {
    const landmark = landmarkIds().find((id) => !pointOf(id, instance));
    if (landmark !== undefined) return { instance, landmark, name: nameOf(landmark) };
  }
  return null;
}

export function chooseInstance(instance) {
  editor.instance = instance;
  chooseLandmark(nextUnplaced());
}

/** By its name. The next click places it, whether it has a point or not. */
export function chooseLandmark(landmark) {
  Object.assign(editor, { landmark, target: landmark, trace: null });
  redraw();
}

/** By touching its point. Clicks go on with the landmarks that have none, and leave this one where it is. */
export function choosePoint(landmark, instance = editor.instance) {
  const from = instance === editor.instance ? editor.target : null;
  Object.assign(editor, { instance, landmark, trace: null });
  editor.target = nextUnplaced(from);
  redraw();
}

function snapshot() {
  const { image, cells, offered, seen, instance, landmark, target, trace } = editor;
  return { image, cells, offered, seen, instance, landmark, target, trace };
}

/** Run `change` on the editor, and save what it did. Returns the step that goes back to `origin`, unless it did nothing. */
export function applyEdit(change, origin = snapshot()) {
  const before = snapshot();
  change();
  const after = snapshot();
  editor.shownAt = 0;
  redraw();
  const changes = changesBetween(before.cells, after.cells);
  if (changes.length) save(editor.image, changes, editor.seen);
  else if (before.offered === after.offered) return null;
  return { origin, undo: () => restore(after, origin), redo: () => restore(origin, after) };
}

/** Only the cells that differ between the two, so that what another tab has done meanwhile stays. */
async function restore(from, { cells, ...choice }) {
  if (!project.images.has(from.image)) throw new Error("its picture is no longer in the folder");
  const isElsewhere = from.image !== editor.image;
  if (isElsewhere || editor.loading) await open(from.image);
  if (from.image !== editor.image || editor.loading || editor.unanswered) throw new NoAnswer("its image did not open");
  if (editor.question) throw new Error("its image has changed since");
  const changes = changesBetween(from.cells, cells);
  Object.assign(editor, choice, { cells: applyChanges(editor.cells, changes), tool: null });
  if (changes.length) save(editor.image, changes, editor.seen);
  if (isElsewhere) tell(`That edit was in ${project.images.get(from.image)?.name}, which is now open.`);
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
