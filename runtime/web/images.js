// From the images that a page holds to pixels, as lmk reads them in Python: upright, laid on white, and with the
// file's own colour values, whatever its profile says.

import { readContainer } from "./containers.js";
import { badArgument, failure } from "./errors.js";
import { importInNode, IN_NODE, nameOf } from "./files.js";
import { requireSmall, stretched, turned } from "./pixels.js";
import { decodeDeepPng } from "./png.js";

/** @import { Decoded, Pixels } from "./lmk.js" */

const ENCODED = ["Blob", "File", "HTMLImageElement"];
const DRAWN = ["HTMLVideoElement", "HTMLCanvasElement", "OffscreenCanvas", "ImageBitmap", "VideoFrame"];
const FRAME_PIXELS = 4096 * 2160; // a canvas of up to so many is kept, since a video's next frame needs it again

/** @type {OffscreenCanvas | null} */
let spare = null;

/**
 * The result is a promise only for an image that has to be decoded.
 * @param {any} image
 * @param {(pixels: Pixels) => unknown} work
 * @returns {any}
 */
export function withPixels(image, work) {
  if (ENCODED.includes(kindOf(image))) return decode(image).then(work);
  return work(DRAWN.includes(kindOf(image)) ? drawn(image) : image);
}

/** @type {typeof import("./lmk.js").decode} */
export async function decode(image) {
  if (DRAWN.includes(kindOf(image))) return drawn(image);
  if (!ENCODED.includes(kindOf(image))) throw badArgument("decode takes a Blob, or an image, video or canvas element");
  try {
    if ("currentSrc" in image) return await fromElement(/** @type {HTMLImageElement} */ (image));
    const bytes = new Uint8Array(await /** @type {Blob} */ (image).arrayBuffer());
    return await (IN_NODE && !globalThis.createImageBitmap ? withSharp(bytes) : fromFile(readContainer(bytes)));
  } catch (cause) {
    const { code, message } = /** @type {any} */ (cause);
    const name = nameOf(/** @type {any} */ (image).currentSrc || image, "the image");
    if (String(code).startsWith("LMK_")) throw failure(code, `${name}: ${message}`, { cause });
    throw failure("LMK_UNREADABLE", `${name}: cannot read it as an image; give a whole JPEG, PNG or WebP`, { cause });
  }
}

/**
 * The tag, unlike instanceof, also knows an object from another frame, and needs no class that a worker lacks.
 * @param {any} image
 */
function kindOf(image) {
  return image?.[Symbol.toStringTag];
}

/**
 * An element tells neither its depth nor its EXIF, so its file is read too, where the page may still fetch that.
 * @param {HTMLImageElement} image
 */
async function fromElement(image) {
  if (!image.complete || !image.naturalWidth) {
    await image.decode().catch((cause) => {
      throw failure("LMK_UNREADABLE", "the element could not load its picture; check its src", { cause });
    });
  }
  const file = await fetch(image.currentSrc, { cache: "force-cache" })
    .then(async (response) => {
      // Browsers read a JPEG rightly, and a camera's stream of them never ends.
      if (/jpeg|multipart/.test(response.headers.get("content-type") ?? "")) return response.body?.cancel();
      return readContainer(new Uint8Array(await response.arrayBuffer()));
    })
    .catch(() => null);
  return file && (file.deepPng || file.orientation > 1) ? fromFile(file) : byBrowser(image);
}

/** @param {ReturnType<typeof readContainer>} file */
async function fromFile({ rest, deepPng, orientation }) {
  return turned(await (deepPng ? decodeDeepPng(deepPng) : byBrowser(rest)), orientation);
}

/** @param {Blob | HTMLImageElement} image */
async function byBrowser(image) {
  const bitmap = await createImageBitmap(image, { colorSpaceConversion: "none" });
  try {
    return drawn(bitmap);
  } finally {
    bitmap.close();
  }
}

/**
 * @param {any} source what a canvas can draw
 * @returns {Decoded}
 */
function drawn(source) {
  const width = source.videoWidth ?? source.displayWidth ?? source.width;
  const height = source.videoHeight ?? source.displayHeight ?? source.height;
  if (source.readyState < 2) throw badArgument("the video has no frame yet; wait for its loadeddata event");
  if (!width || !height) throw badArgument("the image has no pixels; it is empty, or has been closed");
  requireSmall(width, height);
  const canvas = spare && spare.width === width && spare.height === height ? spare : new OffscreenCanvas(width, height);
  spare = null; // another site's picture would taint it for good
  try {
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
      canvas.getContext("2d", { willReadFrequently: true })
    );
    context.fillStyle = "white";
    context.fillRect(0, 0, width, height);
    context.drawImage(source, 0, 0);
    const { data } = context.getImageData(0, 0, width, height);
    if (!data[3]) throw new RangeError("the canvas stayed blank");
    if (width * height <= FRAME_PIXELS) spare = canvas;
    return { data, width, height };
  } catch (cause) {
    if (/** @type {Error} */ (cause).name !== "SecurityError") {
      throw failure("LMK_OUT_OF_MEMORY", `this browser has no canvas of ${width} × ${height}; shrink it`, { cause });
    }
    const cure = "that site must allow it by CORS, and the element needs the attribute crossorigin";
    throw failure("LMK_UNREADABLE", `the browser hides the pixels of another site's picture; ${cure}`, { cause });
  }
}

/**
 * Node has no decoder of its own.
 * @param {Uint8Array} bytes
 * @returns {Promise<Decoded>}
 */
async function withSharp(bytes) {
  const { default: sharp } = await importInNode("sharp").catch((cause) => {
    throw failure("LMK_UNSUPPORTED", "Node needs a decoder for image files; run: npm install sharp", { cause });
  });
  const image = sharp(bytes, { ignoreIcc: true, autoOrient: true, failOn: "error", limitInputPixels: false });
  const { depth, space, autoOrient } = await image.metadata();
  const { width, height } = autoOrient;
  requireSmall(width, height);
  if (depth === "ushort") {
    const samples = await image.toColourspace(space).raw({ depth }).toBuffer();
    return stretched(new Uint16Array(samples.buffer, samples.byteOffset, samples.length / 2), width, height);
  }
  if (space === "cmyk") {
    const inks = await image.pipelineColourspace(space).toColourspace(space).raw().toBuffer(); // with no profile
    const light = (/** @type {number} */ at) => ((255 - inks[at]) * (255 - inks[at | 3])) / 255; // the fourth is black
    return { data: new Uint8ClampedArray(inks.length).map((_, at) => (at % 4 < 3 ? light(at) : 255)), width, height };
  }
  const data = await image.flatten({ background: "white" }).ensureAlpha().raw().toBuffer();
  return { data: new Uint8ClampedArray(data), width, height };
}
