// The choice of model, what it is doing, and how well it does.

import { request } from "./api.js";
import { curvePoints, drawCurve } from "./curve.js";
import { $, counted, element, figure, renderList, tell } from "./dom.js";
import { project, refresh, unitName, validation } from "./project.js";
import { rendered } from "./rendering.js";

let choosing = false;

function activity({ model, training, due, until, waiting, error, rounds }) {
  if (!model) return "Training is off.";
  if (training) return `Training on ${counted(training.images, "image")}… ${Math.round(training.seconds)} s`;
  if (error) return `Training failed: ${error}`;
  if (waiting) return `Placing points: ${counted(waiting, "image")} to go.`;
  if (due) return "Starting to train…";
  if (!until) return "No image is left for a model to label.";
  return `It trains ${rounds.length ? "again " : ""}after ${counted(until, "more accepted image")}.`;
}

async function train() {
  choosing = true;
  try {
    await request("training", { model: $("model").value || null, anyRotation: $("any-rotation").checked });
  } catch (error) {
    tell(error.message);
  }
  await refresh();
  choosing = false;
}

$("model").onchange = $("any-rotation").onchange = $("train").onclick = train;

rendered(() => {
  const { learning } = project;
  if (!learning) return;
  if (!choosing && document.activeElement !== $("model")) $("model").value = learning.model ?? "";
  if (!choosing) $("any-rotation").checked = learning.anyRotation;
  $("train").disabled = !learning.model;
  $("learning").textContent = activity(learning);
  $("learning").classList.toggle("error", $("learning").textContent.startsWith("Training failed"));

  const [points, expected] = [curvePoints(learning.rounds), validation()];
  const last = learning.rounds.findLast((round) => round.checked);
  $("corrected").textContent = last
    ? `Error on the last ${counted(last.checked, "image")}: ${figure(last.correction, 2)} px`
    : "";
  $("expected").textContent = expected
    ? `Error on ${expected.count} held out: ${figure(expected.mean_error, 2)} ${unitName(expected.unit)}`
    : "";
  renderList($("curve"), points.length > 1 ? [points] : [], drawCurve);
  $("training-notes").hidden = !learning.notes.length;
  renderList($("training-notes").querySelector("ul"), learning.notes, (note) => element("li", {}, note));
});
