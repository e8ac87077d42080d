// The true length of a line that the user has drawn.

import { request } from "./api.js";
import { $, onSubmit } from "./dom.js";
import { editor } from "./editor.js";
import { setScale } from "./edits.js";
import { project, refresh } from "./project.js";
import { redraw } from "./rendering.js";

const form = $("length").form;

let pixels = 0;

export function askForLength(length) {
  pixels = length;
  $("line-pixels").textContent = length.toFixed(1);
  $("length-unit").hidden = project.unit !== "mm";
  $("file-unit").hidden = project.unit === "mm";
  $("scale-dialog").showModal();
  $("length").select();
}

async function apply(scale) {
  if (form.elements.reach.value === "image") return setScale(scale);
  await request("scale", { scale });
  if (scale !== null) setScale(null); // the image that was measured shows the new scale too
  await refresh();
}

onSubmit(form, () => {
  const scale = ($("length").valueAsNumber * (project.unit === "mm" ? $("length-unit").value : 1)) / pixels;
  if (pixels < 1) throw new Error("The line has no length. Cancel, and click two different places.");
  if (!(scale > 0 && scale < 1e9)) throw new Error("Give a length above 0.");
  return apply(scale);
});

$("remove-scale").onclick = () => apply(null).then(() => $("scale-dialog").close());
$("scale-dialog").addEventListener("close", () => {
  editor.tool = null;
  redraw();
});
