// The C library of lmk.h, compiled to WebAssembly, and its structures in memory.

import { badArgument, failure } from "./errors.js";
import { inPackage, readBytes } from "./files.js";

/** @import { Box, Instance, LmkError, TrackerOptions } from "./lmk.js" */
/** @import { checkedImage } from "./checks.js" */
/** @typedef {Record<string, (...values: number[]) => number>} Functions */
/** @typedef {{ landmarks: number, hasDepths: boolean }} Layout of a model's results */

/** @type {Record<number, LmkError["code"]>} */
const STATUSES = {
  1: "LMK_BAD_ARGUMENT",
  2: "LMK_OUT_OF_MEMORY",
  3: "LMK_DAMAGED",
  4: "LMK_NEWER_VERSION",
  5: "LMK_UNSUPPORTED",
};
const GREY = 0;
const RGB = 1;
const RGBA = 3;
const UINT8 = 0;
const FLOAT32 = 1;
const ANY_ROTATION = 1;
const ERROR_BYTES = 256;
const OPTIONS_BYTES = 24;
const MAX_BYTES = 2 ** 31; // in one block

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiled;

async function compile() {
  const bytes = await readBytes(inPackage(new URL("./lmk.wasm", import.meta.url)));
  try {
    return await WebAssembly.compile(/** @type {BufferSource} */ (bytes));
  } catch (cause) {
    const need = "it needs WebAssembly with SIMD, and 'wasm-unsafe-eval' in a Content-Security-Policy";
    throw failure("LMK_UNSUPPORTED", `lmk.wasm is damaged, or cannot run here; ${need}`, { cause });
  }
}

/**
 * A fourth channel that is 0 throughout is only padding, as in a screen capture.
 * @param {ArrayLike<number>} samples
 */
function hasAlpha(samples) {
  for (let at = 3; at < samples.length; at += 4) if (samples[at]) return true;
  return false;
}

/** An instance of the library. WebAssembly's memory never shrinks, so each model has its own, and takes it away. */
export class WasmCore {
  /** @type {WebAssembly.Exports | null} */
  #exports;
  /** @type {number[]} */
  #temporaries = [];

  static async start() {
    compiled ??= compile().catch((error) => {
      compiled = undefined; // the network may be back for the next try
      throw error;
    });
    return new WasmCore(await WebAssembly.instantiate(await compiled));
  }

  /** @param {WebAssembly.Instance} instance */
  constructor(instance) {
    this.#exports = instance.exports;
    this.c._initialize?.();
  }

  get running() {
    return this.#exports !== null;
  }

  stop() {
    this.#exports = null;
  }

  /** The functions of lmk.h. */
  get c() {
    if (!this.#exports) throw badArgument("this model has been freed; load it again");
    return /** @type {Functions} */ (this.#exports);
  }

  /** Any allocation may replace it, so no view of it is kept. */
  get buffer() {
    return /** @type {WebAssembly.Memory} */ (this.#exports?.memory).buffer;
  }

  /**
   * Run `work`, and then free all that it allocated.
   * @template T
   * @param {() => T} work
   */
  scoped(work) {
    try {
      return work();
    } finally {
      for (const address of this.#temporaries.splice(0).reverse()) this.c.free(address);
    }
  }

  /**
   * Call a function whose last argument is an lmk_error, and throw what it reports.
   * @param {string} name
   * @param {number[]} values
   */
  call(name, ...values) {
    const error = this.allocate(ERROR_BYTES);
    const status = this.c[name](...values, error);
    if (status) throw failure(STATUSES[status], this.readText(error));
  }

  /** @param {number} size in bytes */
  allocate(size) {
    const address = size < MAX_BYTES ? this.c.malloc(size || 1) >>> 0 : 0;
    if (!address) throw failure("LMK_OUT_OF_MEMORY", `there is no room for ${size} bytes; give a smaller input`);
    this.#temporaries.push(address);
    return address;
  }

  /** @param {Uint8Array} bytes */
  writeBytes(bytes) {
    const address = this.allocate(bytes.length);
    new Uint8Array(this.buffer).set(bytes, address);
    return address;
  }

  /** @param {number[]} words integers and addresses */
  writeWords(...words) {
    const address = this.allocate(4 * words.length);
    new Uint32Array(this.buffer, address).set(words);
    return address;
  }

  /** @param {number[][]} rows */
  writeFloats(rows) {
    const values = rows.flat();
    const address = this.allocate(4 * values.length);
    new Float32Array(this.buffer, address).set(values);
    return address;
  }

  /**
   * An lmk_image.
   * @param {ReturnType<typeof checkedImage>} image
   */
  writeImage({ data, width, height, channels }) {
    const [colour, channelStride] = channels === 1 ? [GREY, 0] : [channels === 4 && hasAlpha(data) ? RGBA : RGB, 1];
    const size = data.BYTES_PER_ELEMENT;
    const strides = [width * channels, channels, channelStride].map((samples) => samples * size);
    const bytes = this.writeBytes(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
    return this.writeWords(bytes, width, height, size === 1 ? UINT8 : FLOAT32, colour, ...strides);
  }

  /**
   * An lmk_options.
   * @param {TrackerOptions} options
   */
  writeOptions({ minSize, threshold, maxCount, smoothing, searchEvery, rotation }) {
    const address = this.allocate(OPTIONS_BYTES);
    this.c.lmk_default_options(address);
    const fields = new DataView(this.buffer, address, OPTIONS_BYTES);
    if (minSize !== undefined) fields.setFloat32(0, minSize, true);
    if (threshold !== undefined) fields.setFloat32(4, threshold, true);
    if (maxCount !== undefined) fields.setInt32(8, maxCount, true);
    if (smoothing !== undefined) fields.setFloat32(12, smoothing, true);
    if (searchEvery !== undefined) fields.setInt32(16, searchEvery, true);
    if (rotation === "any") fields.setInt32(20, ANY_ROTATION, true);
    return address;
  }

  /**
   * An lmk_results, with room for `count` instances.
   * @param {number} count
   * @param {Layout} layout
   */
  allocateResults(count, { landmarks }) {
    const sizes = [2 * landmarks, 4, 1, landmarks, landmarks, landmarks];
    return this.writeWords(...sizes.map((floats) => this.allocate(4 * count * floats)));
  }

  /**
   * @param {number} address of an lmk_results
   * @param {number} count
   * @param {Layout} layout
   * @returns {Instance[]}
   */
  readResults(address, count, { landmarks, hasDepths }) {
    const floats = new Float32Array(this.buffer);
    const fields = new Uint32Array(this.buffer, address, 6);
    const [points, boxes, scores, errors, seen, far] = fields.map((field) => field / 4);
    /** @type {Instance[]} */
    const instances = [];
    for (let row = 0; row < count; row++) {
      const box = /** @type {Box} */ ([0, 1, 2, 3].map((side) => floats[boxes + 4 * row + side]));
      const depths = hasDepths ? [] : null;
      /** @type {Instance} */
      const instance = { box, score: floats[scores + row], points: [], expectedErrors: [], visibility: [], depths };
      for (let k = row * landmarks; k < (row + 1) * landmarks; k++) {
        instance.points.push([floats[points + 2 * k], floats[points + 2 * k + 1]]);
        instance.expectedErrors.push(floats[errors + k]);
        instance.visibility.push(floats[seen + k]);
        instance.depths?.push(floats[far + k]);
      }
      instances.push(instance);
    }
    return instances;
  }

  /** @param {number} address */
  readWord(address) {
    return new Uint32Array(this.buffer, address, 1)[0];
  }

  /** @param {number} address of a C string */
  readText(address) {
    const bytes = new Uint8Array(this.buffer, address >>> 0);
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
  }
}
