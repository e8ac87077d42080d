// Checking arguments. WebAssembly would turn any value into some number, and say nothing.

import { badArgument } from "./errors.js";

/** @import { Box, Decoded, Pixels, Point } from "./lmk.js" */

const MAX_SIDE = 1 << 20;
const MAX_INT32 = 2 ** 31 - 1;
const MAX_BOX_SIDE = 1e19; // a longer side overflows the area in float32

/** @type {Record<string, [accepts: (value: number) => boolean, cure: string]>} */
const NUMBERS = {
  minSize: [(value) => value >= 12 && value <= MAX_INT32, "12 pixels or more"],
  threshold: [(value) => value >= 0 && value <= 1, "a number from 0 to 1"],
  maxCount: [(value) => isCount(value, MAX_INT32), "a whole number from 1 up"],
  smoothing: [(value) => value >= 0 && value <= 100, "a number from 0 to 100"],
  searchEvery: [(value) => isCount(value, MAX_INT32), "a whole number from 1 up"],
  time: [Number.isFinite, "a number of seconds"],
  size: [(value) => isCount(value, 4096), "a whole number of pixels from 1 to 4096"],
};

/**
 * @param {object} options
 * @param {string[]} names those that the call takes
 */
export function checkOptions(options, names) {
  if (typeof options !== "object" || options === null || isList(options)) {
    throw badArgument(`the options are an object, such as { ${names[0]}: … }`);
  }
  for (const [name, value] of Object.entries(options)) {
    if (!names.includes(name)) throw badArgument(`there is no option ${name}; use ${names.join(", ")}`);
    if (name === "rotation" && ![undefined, "upright", "any"].includes(value)) {
      throw badArgument(`rotation is ${shown(value)}; give "upright" or "any"`);
    }
    if (value === undefined || !(name in NUMBERS)) continue;
    const [accepts, cure] = NUMBERS[name];
    if (typeof value !== "number" || !accepts(value)) throw badArgument(`${name} is ${shown(value)}; give ${cure}`);
  }
}

/**
 * @param {Pixels} image
 * @param {boolean} deep whether to take all the bits of a 16-bit file
 * @returns {{ data: Uint8Array | Float32Array, width: number, height: number, channels: number }}
 */
export function checkedImage(image, deep = true) {
  const { data, width, height, channels = 4 } = image ?? {};
  // The tag, unlike instanceof, also knows an array from another frame or context.
  if (!["Uint8Array", "Uint8ClampedArray"].includes(data?.[Symbol.toStringTag])) {
    throw badArgument("an image is an element, a bitmap, a Blob, or { data, width, height } with data in bytes");
  }
  if (!isCount(width, MAX_SIDE) || !isCount(height, MAX_SIDE)) {
    throw badArgument(`the image is ${shown(width)} × ${shown(height)}; give whole numbers from 1 to ${MAX_SIDE}`);
  }
  if (![1, 3, 4].includes(channels)) throw badArgument(`channels is ${shown(channels)}; give 1, 3 or 4`);
  if (data.length !== width * height * channels) {
    const need = `${width} × ${height} pixels of ${channels} channels take ${width * height * channels}`;
    throw badArgument(`the image has ${data.length} bytes, but ${need}; check its width, height and channels`);
  }
  const floats = deep && /** @type {Decoded} */ (image).deep;
  if (floats instanceof Float32Array && [1, 3].includes(floats.length / (width * height))) {
    return { data: floats, width, height, channels: floats.length / (width * height) };
  }
  return { data: /** @type {Uint8Array} */ (data), width, height, channels };
}

/**
 * @param {unknown} boxes one or a list
 * @returns {Box[]} a copy
 */
export function checkedBoxes(boxes) {
  const listed = isList(boxes) && typeof boxes[0] === "number" ? [boxes] : boxes;
  const rows = /** @type {Box[]} */ (checkedRows(listed, 4, "boxes are a list of [x0, y0, x1, y1]"));
  rows.forEach((box, row) => {
    const [x0, y0, x1, y1] = box.map(Math.fround);
    if (![x1 - x0, y1 - y0].every((side) => side > 0 && side < MAX_BOX_SIDE)) {
      throw badArgument(`box ${row} is [${box.join(", ")}]; a box is finite, with x0 < x1 and y0 < y1`);
    }
  });
  return rows;
}

/**
 * @param {unknown} points
 * @param {string} rule for the message
 * @returns {Point[]} a copy
 */
export function checkedPoints(points, rule) {
  return /** @type {Point[]} */ (checkedRows(points, 2, rule));
}

/**
 * @param {unknown} rows
 * @param {number} length of each
 * @param {string} rule for the message
 */
function checkedRows(rows, length, rule) {
  if (!isList(rows)) throw badArgument(`${rule}, not ${shown(rows)}`);
  return Array.from(rows, (row, index) => {
    const values = isList(row) && row.length === length ? Array.from(row) : null;
    if (!values?.every((value) => typeof value === "number")) {
      throw badArgument(`${rule}, and entry ${index} is not ${length} numbers`);
    }
    return values;
  });
}

/**
 * @param {unknown} value
 * @returns {value is ArrayLike<unknown>}
 */
function isList(value) {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

/**
 * @param {number} value
 * @param {number} most
 */
function isCount(value, most) {
  return Number.isInteger(value) && value >= 1 && value <= most;
}

/** @param {unknown} value */
function shown(value) {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  return Object(value) === value ? "an object" : String(value);
}
