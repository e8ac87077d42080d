// The notice at the top of the page, which says what went wrong.

import { byId, setText } from "./dom.js";

// A failed download stays on the page until it is closed or a model is chosen. Other problems go sooner.
let failedDownload = "";

/**
 * Run what the user asked for, and say so if it fails.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  showProblem("");
  try {
    await action();
  } catch (error) {
    showProblem(/** @type {Error} */ (error).message);
  }
}

/** @param {string} problem */
export function showProblem(problem) {
  setText("problem", [failedDownload, problem].filter(Boolean).join("\n"));
  byId("retry").hidden = !failedDownload;
  byId("dismiss").hidden = !failedDownload && !problem;
}

/** @param {string} problem or none, to take the last one back */
export function showFailedDownload(problem) {
  failedDownload = problem;
  showProblem("");
}

byId("dismiss").onclick = () => {
  showFailedDownload("");
  byId("choose-photo").focus({ preventScroll: true });
};
