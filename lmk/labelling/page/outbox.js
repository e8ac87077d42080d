// Edits on their way to the disk. They are sent in order, and kept through a reload, until the server has them.

import { NoAnswer, pause, request } from "./api.js";
import { applyChanges } from "./cells.js";
import { redraw } from "./rendering.js";

const KEY = `outbox ${location.pathname}`;
const RETRY = 1000;

export const outbox = {
  edits: JSON.parse(sessionStorage.getItem(KEY) ?? "[]"), // { image, changes, shown }
  fault: null,
  onSaved: null,
};

let sending = null;

export function save(image, changes, shown) {
  outbox.edits.push({ image, changes, shown });
  remember();
  flush();
}

/** Resolves when everything is on disk. */
export function flush() {
  return (sending ??= sendAll().finally(() => (sending = null)));
}

/** For what must come after the edits. It fails, and does not wait, while they cannot be saved. */
export async function allSaved() {
  if (outbox.fault) throw new NoAnswer(`Some edits are not saved yet: ${outbox.fault}`);
  await flush();
}

/** The cells as they will be once the waiting edits have arrived. */
export function withUnsaved(image, cells) {
  return outbox.edits.reduce((now, edit) => (edit.image === image ? applyChanges(now, edit.changes) : now), cells);
}

async function sendAll() {
  while (outbox.edits.length) {
    const [{ image, ...edit }] = outbox.edits;
    try {
      const reply = await request(`images/${image}`, edit);
      outbox.edits.shift();
      outbox.fault = null;
      remember();
      outbox.onSaved(image, reply);
    } catch (error) {
      outbox.fault = error.message;
      redraw();
      await pause(RETRY);
    }
  }
}

function remember() {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(outbox.edits));
  } catch {
    // The storage is full. The edits still wait in memory, and closing the tab asks first.
  }
  redraw();
}

addEventListener("beforeunload", (event) => outbox.edits.length && event.preventDefault());
