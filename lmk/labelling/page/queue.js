// The order of the images, and moving through them.

import { request } from "./api.js";
import { $, tell } from "./dom.js";
import { editor, open, reveal, withdraw } from "./editor.js";
import { outbox } from "./outbox.js";
import { isDone, missing, project, refresh } from "./project.js";

const FILTERS = {
  all: () => true,
  open: isOpen,
  accepted: isDone,
  changed: (image) => image.status === "changed",
  skipped: (image) => image.status === "skipped",
  missing: () => true,
  fault: (image) => image.fault,
};

let [cached, cachedFor] = [[], null];

function isOpen(image) {
  return !image.finished && !image.fault;
}

export const isUnderWay = (image) => ["started", "changed"].includes(image.status);

const byName = (a, b) => a.position - b.position;

/** What is finished comes first, so that "previous" leads back through the user's work. Doubts compare within a round. */
function byDoubt(a, b) {
  const group = (image) => (image.finished ? 0 : image.fault ? 3 : isUnderWay(image) ? 1 : 2);
  return group(a) - group(b) || a.finished - b.finished || b.round - a.round || b.doubt - a.doubt || byName(a, b);
}

/** The images as they are listed. The open one stays in the list, even once the filter would hide it. */
export function listed() {
  const [order, filter, search] = [$("order").value, $("filter").value, $("search").value.toLowerCase().normalize()];
  const state = JSON.stringify([project.revision, order, filter, search, editor.image]);
  if (state !== cachedFor) {
    const passes = (image) => FILTERS[filter](image) && image.name.toLowerCase().normalize().includes(search);
    const images = filter === "missing" ? missing() : [...project.images.values()];
    cached = images.filter((image) => passes(image) || image.id === editor.image);
    cached.sort(order === "name" ? byName : byDoubt);
    cachedFor = state;
  }
  return cached;
}

export function nextToDo() {
  const images = listed();
  const start = $("order").value === "name" ? images.findIndex((image) => image.id === editor.image) + 1 : 0;
  const busy = new Set([editor.image, ...outbox.edits.map((edit) => edit.image)]);
  return [...images.slice(start), ...images.slice(0, start)].find((image) => isOpen(image) && !busy.has(image.id));
}

export async function show(image) {
  await open(image);
  // The server decodes the likely next image while the user works on this one.
  const next = editor.image === image && nextToDo();
  if (next) request(`images/${next.id}/open`, { ahead: true }).catch(() => {});
}

export async function showNextToDo() {
  const image = editor.image;
  withdraw();
  await refresh();
  if (editor.image !== image) return;
  reveal();
  const next = nextToDo();
  // With nothing to do, the user is looking through labels that were there already.
  if (next) await show(next.id);
  else if (!step(1)) tell("Nothing in this list is left to do. Export is at the top.");
}

/** Returns whether there is such an image. */
export function step(by) {
  const images = listed();
  const next = images[images.findIndex((image) => image.id === editor.image) + by];
  if (next) show(next.id);
  return Boolean(next);
}
