// The demo page: it joins the controls, the model and the picture.

import { decode, load } from "../lmk.js";
import { Camera } from "./camera.js";
import { byId, setText } from "./dom.js";
import { downloadCsv, downloadJson } from "./downloads.js";
import { listPoints } from "./listing.js";
import { showMeasures } from "./measures.js";
import { addOwnModel, choiceOf, menu } from "./menu.js";
import { setMirrored, showImage, showInstances, showLayer, takeBoxes } from "./picture.js";

/** @import { Box, Decoded, Instance, Model, Tracker } from "../lmk.js" */
/** @import { Findings } from "./downloads.js" */

const CAMERA_FRAME = "camera.png"; // its name in downloads
const THRESHOLD = 0.5;

/** @type {HTMLInputElement} */
const anyRotation = byId("rotation");
/** @type {HTMLDetailsElement} */
const listing = byId("listing");
const boxFields = [...byId("box").querySelectorAll("input")];

/** @typedef {{ model: Model, tracker: Tracker, option: HTMLOptionElement }} Loaded */
/** @type {Loaded | null} The last model that loaded. */
let loaded = null;
/** @type {Loaded | null} The same, but none while the menu names one that is on its way. */
let current = null;
/** @type {{ name: string, pixels: Decoded } | null} */
let image = null;
/** @type {Camera | null} */
let camera = null;
/** @type {Instance[]} */
let instances = [];

// Loading takes time, and the user may choose again meanwhile. The last choice wins.
let modelChoices = 0;
let imageChoices = 0;

// What the page waits for, in words.
const busy = { model: "", image: "" };
// A failed download stays on the page until it is closed or a model is chosen. Other problems go sooner.
let failedDownload = "";

/**
 * Run what the user asked for, and say so if it fails.
 * @param {() => unknown} action
 */
async function attempt(action) {
  showProblem("");
  try {
    await action();
  } catch (error) {
    showProblem(/** @type {Error} */ (error).message);
  }
}

/** @param {string} problem */
function showProblem(problem) {
  setText("problem", [failedDownload, problem].filter(Boolean).join("\n"));
  byId("retry").hidden = !failedDownload;
  byId("dismiss").hidden = !failedDownload && !problem;
}

/**
 * If the model does not load, the last one comes back into use.
 * @param {HTMLOptionElement | File} wish
 */
async function useModel(wish) {
  const choice = ++modelChoices;
  const { name, source } = wish instanceof File ? { name: wish.name, source: wish } : choiceOf(wish);
  if (!(wish instanceof File)) wish.selected = true;
  [current, instances, failedDownload, busy.model] = [null, [], "", `Loading ${name}…`];
  showProblem("");
  showResults();
  try {
    const model = await load(source);
    await painted();
    if (choice !== modelChoices) return model.free();
    loaded?.model.free();
    loaded = { model, tracker: model.tracker(), option: wish instanceof File ? addOwnModel(wish, model) : wish };
    anyRotation.disabled = !takesAnyRotation(model);
    anyRotation.checked &&= !anyRotation.disabled;
    setText("terms", model.terms ?? "This model states no terms.");
    byId("bundled-terms").hidden = source instanceof File;
    byId("box").hidden = !model.needsBoxes;
    takeBoxes(model.needsBoxes ? useBox : null);
  } catch (error) {
    if (choice !== modelChoices) return;
    if (source instanceof File) throw error;
    failedDownload = `The model did not load. ${/** @type {Error} */ (error).message}`;
    byId("retry").onclick = () => (menu.focus({ preventScroll: true }), attempt(() => useModel(wish)));
    showProblem("");
  } finally {
    if (choice === modelChoices) {
      [current, busy.model] = [loaded, ""];
      menu.selectedIndex = current?.option.index ?? -1;
      refresh();
    }
  }
}

/**
 * A model with a pose search refuses it.
 * @param {Model} model
 */
function takesAnyRotation(model) {
  try {
    model.tracker({ rotation: "any" }).free();
    return true;
  } catch {
    return false;
  }
}

/** @param {File} file */
function openPhoto(file) {
  return whileBusy(`Reading ${file.name}…`, async (isWanted) => {
    const pixels = await decode(file);
    if (!isWanted()) return;
    stopCamera();
    setImage(file.name, pixels);
    refresh();
  });
}

/**
 * The sign is painted first, since a large photo blocks the page.
 * @param {string} sign
 * @param {(isWanted: () => boolean) => unknown} work
 */
async function whileBusy(sign, work) {
  const choice = ++imageChoices;
  const isWanted = () => choice === imageChoices;
  busy.image = sign;
  showResults();
  try {
    await painted();
    await work(isWanted);
  } catch (error) {
    if (isWanted()) throw error;
  } finally {
    if (isWanted()) busy.image = "";
    showResults();
  }
}

function painted() {
  return new Promise((resolve) => (document.hidden ? resolve(0) : requestAnimationFrame(() => setTimeout(resolve))));
}

/**
 * A photo and a model may come together.
 * @param {File[]} files
 */
async function openFiles(files) {
  const models = files.filter((file) => /\.safetensors$/i.test(file.name));
  const photos = files.filter((file) => !models.includes(file));
  if (models.length > 1 || photos.length > 1) throw new Error("Drop one photo and one model at a time.");
  await Promise.all([...models.map(useModel), ...photos.map(openPhoto)]);
}

function startCamera() {
  return whileBusy("Waiting for the camera…", async (isWanted) => {
    const opened = await Camera.open();
    if (!isWanted()) return opened.close();
    camera = opened;
    setText("camera", "Stop the camera");
    setMirrored(camera.facesUser);
    restartTracking();
    camera.play(trackFrame, () => abandonCamera("The camera has stopped. Start it again, or choose a photo."));
  });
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
  showProblem(problem);
}

/**
 * @param {HTMLVideoElement} video
 * @param {number} time in seconds
 */
async function trackFrame(video, time) {
  try {
    const pixels = await decode(video);
    setImage(CAMERA_FRAME, pixels);
    const boxes = instances.length ? null : givenBoxes(); // a box only starts the tracker off
    find(() => (boxes?.length === 0 ? [] : current?.tracker.update(pixels, { boxes, time })));
  } catch (error) {
    abandonCamera(/** @type {Error} */ (error).message);
  }
}

/**
 * @param {string} name
 * @param {Decoded} pixels
 */
function setImage(name, pixels) {
  const { width, height } = pixels;
  if (width !== image?.pixels.width || height !== image.pixels.height) {
    fillBoxFields([width / 4, height / 4, (3 * width) / 4, (3 * height) / 4]);
    restartTracking();
  }
  image = { name, pixels };
  showImage(pixels);
}

function restartTracking() {
  instances = [];
  if (!current) return;
  current.tracker.free();
  current.tracker = current.model.tracker({ rotation: rotation() });
}

function rotation() {
  return anyRotation.checked ? "any" : "upright";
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

/** After a change of the photo, the model, the rotation or the box. */
function refresh() {
  restartTracking();
  if (camera || !image || !current) return showResults();
  find(() => image && current?.model.predict(image.pixels, { boxes: givenBoxes(), rotation: rotation() }));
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
  const sign = busy.image || busy.model;
  setText("busy", sign);
  byId("terms").hidden = !current;
  setText("status", sign || status(names.length));
  // A button that is really disabled would lose the keyboard's focus each time that the face leaves the camera.
  for (const id of ["download-json", "download-csv"]) byId(id).setAttribute("aria-disabled", String(!instances.length));
}

/** @param {number} landmarks */
function status(landmarks) {
  if (!current) return "No model is loaded.";
  if (!image) return "Ready. Choose a photo, or start the camera.";
  if (givenBoxes()?.length === 0) return "Give a box whose right and bottom are greater than its left and top.";
  const place = image.name === CAMERA_FRAME ? "the camera's picture" : image.name;
  if (!instances.length) return `Nothing was found in ${place}.`;
  return `Found ${instances.length} in ${place}, with ${landmarks} points${instances.length > 1 ? " each" : ""}.`;
}

/** @param {(findings: Findings) => void} write */
function download(write) {
  if (!image || !current || !instances.length) return;
  const { width, height } = image.pixels;
  const model = choiceOf(current.option).name;
  write({ name: image.name, model, width, height, scheme: current.model.scheme, instances });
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
offerFiles("choose-model", "model-file", useModel);
menu.onchange = () => attempt(() => useModel(menu.selectedOptions[0]));
byId("camera").onclick = () => attempt(camera ? stopCamera : startCamera);
anyRotation.onchange = () => attempt(() => (busy.image ? refresh() : whileBusy("Searching again…", refresh)));
byId("dismiss").onclick = () => {
  failedDownload = "";
  showProblem("");
  byId("choose-photo").focus({ preventScroll: true });
};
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
  if (!receive(event.dataTransfer)) showProblem("That is not a file. Save the image first, and drop the file.");
};

for (const id of ["choose-photo", "camera", "choose-model"]) byId(id).removeAttribute("disabled");
attempt(() => useModel(menu.options[0]));
