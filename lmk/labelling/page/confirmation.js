// Asking before something is replaced.

import { $ } from "./dom.js";

/** Resolves to whether the user pressed the button named `action`. Enter and Escape both decline. */
export function confirmed(question, action) {
  const dialog = $("confirm-dialog");
  [$("confirm-text").textContent, $("confirm").textContent, dialog.returnValue] = [question, action, ""];
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes")));
}
