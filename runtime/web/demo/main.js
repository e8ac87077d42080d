// The demo page: it joins the controls, the model and the picture.

import { load } from "../lmk.js";
import { Camera } from "./camera.js";
import { byId, setText } from "./dom.js";
import { downloadCsv, downloadJson } from "./downloads.js";
import { listPoints } from "./listing.js";
import { showMeasures } from "./measures.js";
import { decode, setMirrored, showImage, showInstances, showLayer, takeBoxes } from "./picture.js";

/** @import { Box, Instance, Model, Tracker } from "../lmk.js" */
/** @import { Findings } from "./downloads.js" */

const CAMERA_FRAME = "camera.png"; // its name in downloads
const THRESHOLD = 0.5;

/** @type {HTMLSelectElement} */
const menu = byId("model");
/** @type {HTMLDetailsElement} */
const listing = byId("listing");
const boxFields = [...byId("box").querySelectorAll("input")];

/** @type {WeakMap<HTMLOptionElement, Blob>} */
const ownModels = new WeakMap();
/** @type {{ model: Model, tracker: Tracker, option: HTMLOptionElement } | null} */
let current = null;
/** @type {{ name: string, pixels: ImageData } | null} */
let image = null;
/** @type {Camera | null} */
let camera = null;
/** @type {Instance[]} */
let instances = [];

// Loading takes time, and the user may choose again meanwhile. The last choice wins.
let modelChoices = 0;
let imageChoices = 0;

/**
 * Run what the user asked for, and say so if it fails.
 * @param {() => unknown} action
 */
async function attempt(action) {
  setText("problem", "");
  try {
    await action();
  } catch (error) {
    setText("problem", /** @type {Error} */ (error).message);
  }
}

/**
 * If the model does not load, the last one stays in use.
 * @param {HTMLOptionElement} option
 */
async function useModel(option) {
  const choice = ++modelChoices;
  setText("status", `Loading ${option.text}…`);
  try {
    const model = await load(ownModels.get(option) ?? option.value);
    if (choice !== modelChoices) return model.free();
    current?.model.free();
    current = { model, tracker: model.tracker(), option };
    if (!option.parentNode) menu.add(option);
    instances = [];
    setText("terms", model.terms ?? "This model states no terms.");
    byId("bundled-terms").hidden = ownModels.has(option);
    byId("box").hidden = !model.needsBoxes;
    takeBoxes(model.needsBoxes ? useBox : null);
  } finally {
    if (choice === modelChoices) {
      menu.selectedIndex = current?.option.index ?? -1;
      refresh();
    }
  }
}

/** @param {File} file */
async function openModel(file) {
  const option = new Option(file.name);
  ownModels.set(option, file);
  await useModel(option);
}

/** @param {File} file */
async function openPhoto(file) {
  const choice = ++imageChoices;
  const bitmap = await decode(file);
  try {
    if (choice !== imageChoices) return;
    stopCamera();
    setImage(file.name, showImage(bitmap, bitmap.width, bitmap.height));
    refresh();
  } finally {
    bitmap.close();
  }
}

/**
 * A photo and a model may come together.
 * @param {File[]} files
 */
async function openFiles(files) {
  const models = files.filter((file) => /\.safetensors$/i.test(file.name));
  const photos = files.filter((file) => !models.includes(file));
  if (models.length > 1 || photos.length > 1) throw new Error("Drop one photo and one model at a time.");
  await Promise.all([...models.map(openModel), ...photos.map(openPhoto)]);
}

async function startCamera() {
  const choice = ++imageChoices;
  const opened = await Camera.open();
  if (choice !== imageChoices) return opened.close();
  camera = opened;
  setText("camera", "Stop the camera");
  setMirrored(camera.facesUser);
  restartTracking();
  camera.play(trackFrame, () => abandonCamera("The camera has stopped. Start it again, or choose a photo."));
}

/** The last frame stays on the page, with its points. */
function stopCamera() {
  camera?.close();
  camera = null;
  setText("camera", "Start the camera");
  setMirrored(false);
  showResults();
}

/** @param {string} problem */
function abandonCamera(problem) {
  stopCamera();
  setText("problem", problem);
}

/**
 * @param {HTMLVideoElement} video
 * @param {number} time in seconds
 */
function trackFrame(video, time) {
  try {
    const pixels = showImage(video, video.videoWidth, video.videoHeight);
    setImage(CAMERA_FRAME, pixels);
    const boxes = instances.length ? null : givenBoxes(); // a box only starts the tracker off
    find(() => (boxes?.length === 0 ? [] : current?.tracker.update(pixels, { boxes, time })));
  } catch (error) {
    abandonCamera(/** @type {Error} */ (error).message);
  }
}

/**
 * @param {string} name
 * @param {ImageData} pixels
 */
function setImage(name, pixels) {
  const { width, height } = pixels;
  if (width !== image?.pixels.width || height !== image.pixels.height) {
    fillBoxFields([width / 4, height / 4, (3 * width) / 4, (3 * height) / 4]);
    restartTracking();
  }
  image = { name, pixels };
}

function restartTracking() {
  current?.tracker.reset();
  instances = [];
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
  if (!current?.model.needsBoxes) return null;
  const box = boxFields.map((field) => field.valueAsNumber);
  return box[0] < box[2] && box[1] < box[3] ? [box] : [];
}

/** After a change of the photo, the model or the box. */
function refresh() {
  if (camera) restartTracking();
  else if (image && current) find(() => image && current?.model.predict(image.pixels, { boxes: givenBoxes() }));
  else showResults();
}

/** @param {() => Instance[] | null | undefined} work */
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
  const { names = [], outlines = [] } = current?.model.scheme ?? {};
  showInstances(instances, outlines);
  showMeasures(current?.model, instances[0]);
  if (listing.open) listPoints(instances, names);
  setText("count", image && current ? String(instances.length) : "–");
  setText("rate", camera?.rate ? `${camera.rate.toFixed(0)} fps` : "–");
  setText("status", status(names.length));
  for (const id of ["download-json", "download-csv"]) byId(id).toggleAttribute("disabled", !instances.length);
}

/** @param {number} landmarks */
function status(landmarks) {
  if (!current) return "No model is loaded yet.";
  if (!image) return "Ready. Choose a photo, or start the camera.";
  if (givenBoxes()?.length === 0) return "Give a box whose right and bottom are greater than its left and top.";
  const place = image.name === CAMERA_FRAME ? "the camera's picture" : image.name;
  if (!instances.length) return `Nothing was found in ${place}.`;
  return `Found ${instances.length} in ${place}, with ${landmarks} points${instances.length > 1 ? " each" : ""}.`;
}

/** @param {(findings: Findings) => void} write */
function download(write) {
  if (!image || !current) return;
  const { width, height } = image.pixels;
  write({ name: image.name, width, height, scheme: current.model.scheme, instances });
}

/**
 * @param {string} buttonId
 * @param {string} inputId
 * @param {(file: File) => unknown} open
 */
function offerFiles(buttonId, inputId, open) {
  /** @type {HTMLInputElement} */
  const input = byId(inputId);
  byId(buttonId).onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files ?? [];
    input.value = ""; // or choosing the same file again would do nothing
    if (file) attempt(() => open(file));
  };
}

/** @param {DataTransfer | null} transfer */
function receive(transfer) {
  const files = [...(transfer?.files ?? [])];
  if (files.length) attempt(() => openFiles(files));
  return files.length > 0;
}

offerFiles("choose-photo", "photo-file", openPhoto);
offerFiles("choose-model", "model-file", openModel);
menu.onchange = () => attempt(() => useModel(menu.selectedOptions[0]));
byId("camera").onclick = () => attempt(camera ? stopCamera : startCamera);
byId("box").oninput = () => attempt(refresh);
byId("download-json").onclick = () => download(downloadJson);
byId("download-csv").onclick = () => download(downloadCsv);
listing.ontoggle = window.onresize = showResults;
for (const layer of byId("layers").querySelectorAll("input")) {
  layer.onchange = () => showLayer(layer.value, layer.checked);
  showLayer(layer.value, layer.checked);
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
  if (!receive(event.dataTransfer)) setText("problem", "That is not a file. Save the image first, and drop the file.");
};

byId("not-started").hidden = true;
attempt(() => useModel(menu.options[0]));
