// The true length of a line that the user has drawn.

import { request } from "./api.js";
import { $, figure, onSubmit } from "./dom.js";
import { editor } from "./editor.js";
import { applyScale } from "./edits.js";
import { record } from "./history.js";
import { project, refresh, unitName } from "./project.js";
import { confirmed } from "./confirmation.js";
import { redraw } from "./rendering.js";

const form = $("length").form;

let pixels = 0;

export const scaleText = (scale) => `${figure(scale)} ${unitName()}/px`;

export function askForLength(length) {
  pixels = length;
  $("line-pixels").textContent = length.toFixed(1);
  $("length-unit").hidden = project.unit !== "mm";
  $("file-unit").hidden = project.unit === "mm";
  $("own-scale").textContent = editor.cells.scale ? `(now ${scaleText(editor.cells.scale)})` : "";
  $("common-scale").textContent = project.scale ? `(now ${scaleText(project.scale)})` : "";
  form.elements.reach.value = "image";
  $("scale-dialog").showModal();
  $("length").select();
}

async function setCommonScale(before, scale) {
  await request("scale", { before, scale });
  await refresh();
}

/** Null removes it. Returns whether the user went through with it. */
async function applyToAll(scale) {
  await refresh();
  const before = project.scale;
  if (before !== null) {
    const [action, result] = scale === null ? ["Remove", ""] : ["Replace", ` with ${scaleText(scale)}`];
    const question = `The scale for all images is ${scaleText(before)}. ${action} it${result}, also on the images that are done?`;
    if (!(await confirmed(question, `${action} it`))) return false;
  }
  if (scale === before && scale === null) return true;
  await setCommonScale(before, scale);
  const own = scale === null ? null : applyScale(null); // the image that was measured shows the new scale too
  record({
    name: "the change to the scale for all images",
    undo: () => setCommonScale(scale, before).then(own?.undo),
    redo: () => setCommonScale(before, scale).then(own?.redo),
  });
  return true;
}

function measuredScale() {
  const scale = ($("length").valueAsNumber * (project.unit === "mm" ? $("length-unit").value : 1)) / pixels;
  if (pixels < 1) throw new Error("The line has no length. Cancel, and click two different places.");
  if (!(scale > 0 && scale < 1e9)) throw new Error("Give a length above 0.");
  return scale;
}

onSubmit(form, (button) => {
  const scale = button === $("remove-scale") ? null : measuredScale();
  return form.elements.reach.value === "all" ? applyToAll(scale) : record(applyScale(scale));
});

$("scale-dialog").addEventListener("close", () => {
  editor.tool = null;
  redraw();
});
