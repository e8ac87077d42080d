// Which command a key runs, and when the keys belong to the image.

import { COMMANDS, canLabel, run } from "./commands.js";
import { $, element } from "./dom.js";
import { nudge } from "./edits.js";
import { stage } from "./stage.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let byPointer = false; // was the last input

/** Shift counts only with Ctrl or a named key, since layouts differ in which signs need it. */
function keyName({ key, ctrlKey, metaKey, shiftKey }) {
  const control = ctrlKey || metaKey;
  const shift = shiftKey && (control || key.length > 1);
  return `${control ? "Ctrl+" : ""}${shift ? "Shift+" : ""}${key.length === 1 ? key.toUpperCase() : key}`;
}

function commandOf(event) {
  if (event.key in ARROWS && !event.ctrlKey && !event.metaKey) {
    const pixels = event.shiftKey ? 10 : event.altKey ? 0.1 : 1;
    const shift = ARROWS[event.key].map((sign) => sign * pixels);
    return { when: canLabel, repeats: true, run: () => (stage.followsKeys = nudge(shift, event.repeat)) };
  }
  return event.altKey ? undefined : Object.values(COMMANDS).find(({ keys }) => keys.includes(keyName(event)));
}

/** The control that has the focus keeps the keys that it could use. */
function isForControl({ target, key }) {
  if (target.matches("#canvas, body")) return false;
  if (target.matches("input:not([type=range], [type=checkbox]), textarea, select")) return key !== "Escape";
  return key in ARROWS || (key === "Enter" && !target.matches("[type=range]"));
}

export const backToImage = () => document.querySelector("dialog[open]") || $("canvas").focus();

addEventListener("keydown", (event) => {
  byPointer = false;
  const command = !document.querySelector("dialog[open]") && !isForControl(event) && commandOf(event);
  if (!command) return;
  event.preventDefault();
  backToImage();
  if (command.repeats || !event.repeat) run(command);
});

// After the mouse has used a control, the keys go back to the image. Otherwise Enter would press that control again.
// A menu that is worked by keys changes at each arrow, and keeps them.
addEventListener("pointerdown", () => (byPointer = true));
addEventListener("click", ({ target }) => {
  if (byPointer && !target.closest("select, [type=search], [type=range]")) backToImage();
});
addEventListener("change", ({ target }) => byPointer && target.matches("select") && backToImage());
addEventListener("close", backToImage, true);

const rows = [
  ["Arrows", "Move the chosen point by a pixel; with Shift by 10, with Alt by 0.1"],
  ...Object.values(COMMANDS).map(({ keys, does }) => [keys[0], does]),
];
$("keys").append(...rows.flatMap(([keys, does]) => [element("dt", {}, keys), element("dd", {}, does)]));
