// The demo page: it runs the chosen model on the chosen picture, and shows what it finds.

import { byId, setText } from "./dom.js";
import { downloadCsv, downloadJson } from "./downloads.js";
import { listPoints } from "./listing.js";
import { showExpression, showMeasures } from "./measures.js";
import { Models } from "./models.js";
import { attempt } from "./notice.js";
import { showInstances, showLayer, takeBoxes } from "./picture.js";
import { offerFiles, takeDrops } from "./receiving.js";
import { CAMERA_FRAME, Source } from "./source.js";

/** @import { Box, Decoded, Instance, Tracker } from "../lmk.js" */
/** @import { Findings } from "./downloads.js" */

const THRESHOLD = 0.5;

/** @type {HTMLDetailsElement} */
const listing = byId("listing");
const boxFields = [...byId("box").querySelectorAll("input")];

const models = new Models(() => {
  takeBoxes(models.current?.model.needsBoxes ? useBox : null);
  refresh();
});
const source = new Source({ onResize: startAtNewSize, onStart: refresh, onFrame: trackFrame, onChange: showResults });
/** @type {Tracker | undefined} */
let tracker;
/** @type {Instance[]} */
let instances = [];

/**
 * A photo and a model may come together.
 * @param {File[]} files
 */
async function openFiles(files) {
  const own = files.filter((file) => /\.safetensors$/i.test(file.name));
  const photos = files.filter((file) => !own.includes(file));
  if (own.length > 1 || photos.length > 1) throw new Error("Drop one photo and one model at a time.");
  await Promise.all([...own.map((file) => models.use(file)), ...photos.map((file) => source.openPhoto(file))]);
}

/** After a change of the photo, the model, the rotation or the box. */
function refresh() {
  restartTracking();
  const [{ current, rotation }, { image, camera }] = [models, source];
  if (camera || !image || !current) return showResults();
  find(() => current.model.predict(image.pixels, { boxes: givenBoxes(), rotation }));
}

/** @type {(pixels: Decoded, time: number) => void} */
function trackFrame(pixels, time) {
  const boxes = instances.length ? null : givenBoxes(); // a box only starts the tracker off
  find(() => (boxes?.length === 0 ? [] : tracker?.update(pixels, { boxes, time })));
}

function restartTracking() {
  instances = [];
  tracker?.free();
  tracker = models.current?.model.tracker({ rotation: models.rotation });
}

function startAtNewSize() {
  const { width = 0, height = 0 } = source.image?.pixels ?? {};
  fillBoxFields([width / 4, height / 4, (3 * width) / 4, (3 * height) / 4]);
  restartTracking();
}

/** @param {Box} box */
function useBox(box) {
  fillBoxFields(box);
  refresh();
}

/** @param {Box} box */
function fillBoxFields(box) {
  boxFields.forEach((field, side) => (field.valueAsNumber = Math.round(box[side])));
}

/** Null if the model finds its own, and none while the fields hold no proper box. */
function givenBoxes() {
  if (!models.current?.model.needsBoxes) return null;
  const box = boxFields.map((field) => field.valueAsNumber);
  return box[0] < box[2] && box[1] < box[3] ? [box] : [];
}

/** @param {() => Instance[] | undefined} work */
function find(work) {
  const start = performance.now();
  instances = [];
  try {
    instances = (work() ?? []).filter(({ score }) => !(score < THRESHOLD)); // a box gets points whatever it holds
    const milliseconds = performance.now() - start;
    setText("time", `${milliseconds.toFixed(milliseconds < 100 ? 1 : 0)} ms`);
  } finally {
    showResults();
  }
}

function showResults() {
  const model = models.current?.model;
  const { names = [], outlines = [] } = model?.scheme ?? {};
  showInstances(instances, outlines, models.current?.triangles ?? []);
  showMeasures(model, instances[0]);
  showExpression(model, instances[0]);
  if (listing.open) listPoints(instances, names);
  setText("count", source.image && model ? String(instances.length) : "–");
  setText("rate", source.camera?.rate ? `${source.camera.rate.toFixed(0)} fps` : "–");
  const sign = source.busy || models.busy;
  setText("busy", sign);
  byId("terms").hidden = !model;
  setText("status", sign || status(names.length));
  // A button that is really disabled would lose the keyboard's focus each time that the face leaves the camera.
  for (const id of ["download-json", "download-csv"]) byId(id).setAttribute("aria-disabled", String(!instances.length));
}

/** @param {number} landmarks */
function status(landmarks) {
  if (!models.current) return "No model is loaded.";
  if (!source.image) return "Ready. Choose a photo, or start the camera.";
  if (givenBoxes()?.length === 0) return "Give a box whose right and bottom are greater than its left and top.";
  const place = source.image.name === CAMERA_FRAME ? "the camera's picture" : source.image.name;
  if (!instances.length) return `Nothing was found in ${place}.`;
  return `Found ${instances.length} in ${place}, with ${landmarks} points${instances.length > 1 ? " each" : ""}.`;
}

/** @param {(findings: Findings) => void} write */
function download(write) {
  const [{ current }, { image }] = [models, source];
  if (!image || !current || !instances.length) return;
  const { width, height } = image.pixels;
  write({ name: image.name, model: current.name, width, height, scheme: current.model.scheme, instances });
}

offerFiles("choose-photo", "photo-file", (file) => source.openPhoto(file));
offerFiles("choose-model", "model-file", (file) => models.use(file));
takeDrops(openFiles);
byId("rotation").onchange = () => attempt(source.busy ? refresh : () => source.whileBusy("Searching again…", refresh));
byId("box").oninput = () => attempt(refresh);
byId("download-json").onclick = () => download(downloadJson);
byId("download-csv").onclick = () => download(downloadCsv);
listing.ontoggle = window.onresize = showResults;
for (const layer of byId("layers").querySelectorAll("input")) {
  layer.onchange = () => showLayer(layer.value, layer.checked);
  showLayer(layer.value, layer.checked);
}

for (const id of ["choose-photo", "camera", "choose-model"]) byId(id).removeAttribute("disabled");
attempt(() => models.use());
