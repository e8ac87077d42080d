// Undo and redo. Every edit is a step, `{ undo, redo }`, whether it is to one image or to the whole folder.

import { NoAnswer } from "./api.js";
import { tell } from "./dom.js";
import { redraw } from "./rendering.js";

const [done, undone] = [[], []];

let travelling = false;

export const canUndo = () => done.length > 0;
export const canRedo = () => undone.length > 0;
export const undo = () => travel(done, undone, "undo");
export const redo = () => travel(undone, done, "redo");

export function record(step) {
  if (!step) return;
  done.push(step);
  undone.length = 0;
}

/** Put `step` in the place of the last one. */
export const amend = (step) => done.splice(-1, 1, step);
export const lastStep = () => done.at(-1);

/** For when the labels that the steps were made on have gone. */
export function forget() {
  done.length = undone.length = 0;
}

async function travel(from, to, way) {
  if (travelling) return;
  const step = from.pop();
  travelling = true;
  try {
    await step[way]();
    to.push(step);
    if (step.name) tell(`${way === "undo" ? "Undid" : "Redid"} ${step.name}.`);
  } catch (error) {
    if (error instanceof NoAnswer) from.push(step); // one that is refused would block all before it
    tell(`Cannot ${way} that: ${error.message}`);
  }
  travelling = false;
  redraw();
}
