// The menu of models: the bundled ones, and then those that the user opens.

import { BUNDLED } from "../bundled.js";
import { byId } from "./dom.js";

/** @import { Model } from "../lmk.js" */
/** @typedef {{ name: string, source: string | File }} Choice No two have the same name. */

/** @type {HTMLSelectElement} */
export const menu = byId("model");
/** @type {Choice[]} */
const choices = [];

/** @param {HTMLOptionElement} option */
export function choiceOf(option) {
  return choices[option.index];
}

/**
 * Every run calls its file model.safetensors, so a later one gets a number.
 * @param {File} file
 * @param {Model} model
 */
export function addOwnModel(file, model) {
  const stem = file.name.replace(/\.safetensors$/i, "");
  let name = stem;
  for (let number = 2; choices.some((other) => other.name === name); number++) name = `${stem}-${number}`;
  const saved = new Date(file.lastModified).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  return add({ name, source: file }, `${model.scheme.names.length} points, ${saved}`);
}

/** @type {(choice: Choice, facts: string) => HTMLOptionElement} */
function add(choice, facts) {
  choices.push(choice);
  return menu.appendChild(new Option(`${choice.name} (${facts})`, choice.name));
}

// The page starts with the first, and this one has the most to show.
const inOrder = [...BUNDLED].sort((one, other) => Number(other.name === "face478") - Number(one.name === "face478"));
for (const { name, bytes, researchOnly } of inOrder) {
  add({ name, source: name }, `${(bytes / 1e6).toFixed(bytes < 1e6 ? 1 : 0)} MB${researchOnly ? ", research" : ""}`);
}
