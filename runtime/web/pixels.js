// Steps on decoded pixels. lmk_runtime/images/arrays.py takes the same ones.

import { failure } from "./errors.js";

/** @import { Decoded } from "./lmk.js" */

const MAX_MEGAPIXELS = 120;

/** @type {(width: number, height: number) => void} */
export function requireSmall(width, height) {
  if (width * height <= MAX_MEGAPIXELS * 1e6) return;
  throw failure("LMK_OUT_OF_MEMORY", `it has more than ${MAX_MEGAPIXELS} million pixels; make a smaller copy of it`);
}

/**
 * The range of what shows is stretched over 0 to 1, and the picture is laid on white.
 * @param {Uint16Array} samples grey or RGB, and perhaps alpha
 * @param {number} width
 * @param {number} height
 * @returns {Decoded}
 */
export function stretched(samples, width, height) {
  const count = width * height;
  const stride = samples.length / count;
  const colours = stride < 3 ? 1 : 3;
  const alphaOf = (/** @type {number} */ pixel) => (stride > colours ? samples[pixel * stride + colours] : 1);
  let [darkest, brightest, densest] = [65535, 0, 1];
  for (let pixel = 0; pixel < count; pixel++) {
    densest = Math.max(densest, alphaOf(pixel));
    for (let k = 0; k < colours && alphaOf(pixel); k++) {
      darkest = Math.min(darkest, samples[pixel * stride + k]);
      brightest = Math.max(brightest, samples[pixel * stride + k]);
    }
  }
  const deep = new Float32Array(count * colours);
  const range = brightest - darkest || 1;
  for (let pixel = 0, to = 0; pixel < count; pixel++) {
    const opacity = alphaOf(pixel) / densest;
    for (let k = 0; k < colours; k++) deep[to++] = 1 - (1 - (samples[pixel * stride + k] - darkest) / range) * opacity;
  }
  return { data: asRgba(deep, count, colours, 255), width, height, deep };
}

/**
 * @param {Uint8Array | Float32Array} samples
 * @param {number} count of pixels
 * @param {number} colours 1 or 3
 */
export function asRgba(samples, count, colours, scale = 1) {
  const rgba = new Uint8ClampedArray(4 * count).fill(255);
  for (let pixel = 0; pixel < count; pixel++) {
    for (let channel = 0; channel < 3; channel++) {
      rgba[4 * pixel + channel] = scale * samples[colours === 1 ? pixel : 3 * pixel + channel];
    }
  }
  return rgba;
}

/**
 * @param {Decoded} image as it is stored
 * @param {number} orientation EXIF's code, from 1 to 8
 * @returns {Decoded} as it is shown
 */
export function turned(image, orientation) {
  if (orientation === 1) return image;
  const swaps = orientation > 4;
  const [reversesX, reversesY] = [[2, 3, 6, 7].includes(orientation), [3, 4, 7, 8].includes(orientation)];
  const [width, height] = swaps ? [image.height, image.width] : [image.width, image.height];
  /** @type {<T extends Uint8ClampedArray | Float32Array>(stored: T) => T} */
  const turn = (stored) => {
    const [shown, channels] = [stored.slice(), stored.length / (width * height)];
    for (let y = 0, to = 0; y < height; y++) {
      for (let x = 0; x < width; x++) {
        const u = reversesX ? width - 1 - x : x;
        const v = reversesY ? height - 1 - y : y;
        const from = channels * (swaps ? u * height + v : v * width + u);
        for (let k = 0; k < channels; k++) shown[to++] = stored[from + k];
      }
    }
    return /** @type {typeof stored} */ (shown);
  };
  return { data: turn(image.data), width, height, ...(image.deep && { deep: turn(image.deep) }) };
}
