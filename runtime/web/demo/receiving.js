// The ways in which files reach the page: a dialog, a drop and a paste.

import { byId } from "./dom.js";
import { attempt, showProblem } from "./notice.js";

/**
 * @param {string} buttonId
 * @param {string} inputId
 * @param {(file: File) => unknown} open
 */
export function offerFiles(buttonId, inputId, open) {
  /** @type {HTMLInputElement} */
  const input = byId(inputId);
  byId(buttonId).onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files ?? [];
    input.value = ""; // or choosing the same file again would do nothing
    if (file) attempt(() => open(file));
  };
}

/** @param {(files: File[]) => unknown} open */
export function takeDrops(open) {
  /** @param {DataTransfer | null} transfer */
  function receive(transfer) {
    const files = [...(transfer?.files ?? [])];
    if (files.length) attempt(() => open(files));
    return files.length > 0;
  }

  document.onpaste = (event) => {
    if (receive(event.clipboardData)) event.preventDefault();
  };
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    event.preventDefault();
    document.body.classList.remove("dropping");
    if (!receive(event.dataTransfer)) showProblem("That is not a file. Save the image first, and drop the file.");
  };
}
