// lmk.js without the names of the bundled models, so that a bundler copies none. lmk.d.ts documents it.

import { checkedBoxes, checkedImage, checkedPoints, checkOptions } from "./checks.js";
import { WasmCore } from "./core.js";
import { badArgument, failure } from "./errors.js";
import { blendshapes, eyeOpenness, faceTriangles, fivePoints, headPose } from "./faces.js";
import { nameOf, readBytes } from "./files.js";
import { withPixels } from "./images.js";
import { parseMetadata } from "./metadata.js";
import { asRgba } from "./pixels.js";

export { BLENDSHAPES } from "./faces.js";
export { decode } from "./images.js";

/** @import { Aligned, AlignOptions, Box, FrameOptions, Instance, LmkError, Model } from "./lmk.js" */
/** @import { Layout } from "./core.js" */
/** @import { Pixels, SearchOptions, Tracker } from "./lmk.js" */

const SEARCH_OPTIONS = ["minSize", "threshold", "maxCount", "rotation"];
const BEST_CPU = 0;
const TEMPLATES = ["arcface", "dlib"]; // in the order of lmk_template, whose next value is the caller's own
const USUAL_CAPACITY = 256; // instances; an image with more is searched twice

/** @type {typeof import("./lmk.js").load} */
export async function load(source) {
  const [bytes, core] = await Promise.all([readBytes(source), WasmCore.start()]);
  try {
    return new WasmModel(core, bytes);
  } catch (error) {
    const { code, message } = /** @type {LmkError} */ (error);
    const damaged = `damaged, or not a model file (${message}); copy it again, or train again`;
    throw failure(code, `${nameOf(source)}: ${code === "LMK_DAMAGED" ? damaged : message}`, { cause: error });
  }
}

/** @implements {Model} */
class WasmModel {
  #core;
  #handle;
  #layout;

  /**
   * @param {WasmCore} core
   * @param {Uint8Array} bytes
   */
  constructor(core, bytes) {
    this.#core = core;
    this.#handle = core.scoped(() => {
      const handle = core.writeWords(0);
      core.call("lmk_model_load", core.writeBytes(bytes), bytes.length, BEST_CPU, handle);
      return core.readWord(handle);
    });
    const landmarks = core.c.lmk_model_landmarks(this.#handle);
    this.hasDepths = Boolean(core.c.lmk_model_has_depths(this.#handle));
    this.#layout = { landmarks, hasDepths: this.hasDepths };
    const { scheme, terms } = parseMetadata(core.readText(core.c.lmk_model_metadata(this.#handle)), landmarks);
    this.scheme = scheme;
    this.terms = terms;
    this.needsBoxes = !core.c.lmk_model_has_locator(this.#handle) && !core.c.lmk_model_whole_image(this.#handle);
  }

  /** @type {Model["predict"]} */
  predict(image, options = {}) {
    checkOptions(options, ["boxes", ...SEARCH_OPTIONS]);
    const boxes = options.boxes == null ? null : checkedBoxes(options.boxes);
    return withPixels(image, (pixels) =>
      this.#core.scoped(() => {
        const address = this.#core.writeImage(checkedImage(pixels));
        return boxes ? this.#fit(address, boxes, options) : this.#search(address, options, USUAL_CAPACITY);
      }),
    );
  }

  /** @type {Model["tracker"]} */
  tracker(options = {}) {
    checkOptions(options, ["smoothing", "searchEvery", ...SEARCH_OPTIONS]);
    const core = this.#core;
    return core.scoped(() => {
      const handle = core.writeWords(0);
      core.call("lmk_tracker_new", this.#handle, core.writeOptions(options), handle);
      return new WasmTracker(core, core.readWord(handle), this.#layout);
    });
  }

  /** @type {Model["align"]} */
  align(image, points, options = {}) {
    checkOptions(options, ["size", "template"]);
    return withPixels(image, (pixels) => this.#align(pixels, points, options));
  }

  /** @type {(image: Pixels, points: unknown, options: AlignOptions) => Aligned} */
  #align(image, points, { size = 112, template = "arcface" }) {
    const pixels = checkedImage(image, false);
    const shape = checkedPoints(points, "one instance's points are a list of [x, y]");
    const named = TEMPLATES.indexOf(/** @type {string} */ (template));
    const places = named < 0 ? checkedPoints(template, 'a template is "arcface", "dlib" or a list of [x, y]') : [];
    const core = this.#core;
    return core.scoped(() => {
      const colours = Math.min(pixels.channels, 3);
      const crop = core.allocate(size * size * colours);
      const transform = core.allocate(4 * 6);
      const from = [core.writeImage(pixels), core.writeFloats(shape), shape.length];
      const to = named < 0 ? [TEMPLATES.length, core.writeFloats(places), places.length] : [named, 0, 0];
      core.call("lmk_align", ...from, ...to, size, crop, transform);
      const [a, b, c, d, e, f] = new Float32Array(core.buffer, transform, 6);
      return {
        crop: { data: asRgba(new Uint8Array(core.buffer, crop), size * size, colours), width: size, height: size },
        transform: [
          [a, b, c],
          [d, e, f],
        ],
        points: shape.map(([x, y]) => [a * x + b * y + c, d * x + e * y + f]),
      };
    });
  }

  /** @type {Model["headPose"]} */
  headPose(points) {
    return headPose(this.#core, points);
  }

  /** @type {Model["eyeOpenness"]} */
  eyeOpenness(points, visibility) {
    return eyeOpenness(this.#core, points, visibility);
  }

  /** @type {Model["fivePoints"]} */
  fivePoints(points) {
    return fivePoints(this.#core, points);
  }

  /** @type {Model["blendshapes"]} */
  blendshapes(points, depths) {
    return blendshapes(this.#core, points, depths);
  }

  /** @type {Model["faceTriangles"]} */
  faceTriangles() {
    return faceTriangles(this.#core);
  }

  free() {
    this.#core.stop();
  }

  /**
   * @param {number} image its address
   * @param {Box[]} boxes
   * @param {SearchOptions} options
   */
  #fit(image, boxes, { rotation }) {
    const core = this.#core;
    const imageIndex = core.writeBytes(new Uint8Array(4 * boxes.length));
    const results = core.allocateResults(boxes.length, this.#layout);
    const given = core.writeFloats(boxes);
    if (rotation === "any") core.call("lmk_predict_any_rotation", this.#handle, image, given, boxes.length, results);
    else core.call("lmk_predict", this.#handle, image, 1, imageIndex, given, 0, boxes.length, results);
    const instances = core.readResults(results, boxes.length, this.#layout);
    instances.forEach((instance, row) => (instance.box = boxes[row])); // as given, not rounded to float32
    return instances;
  }

  /**
   * @param {number} image its address
   * @param {SearchOptions} options
   * @param {number} capacity
   * @returns {Instance[]}
   */
  #search(image, options, capacity) {
    const core = this.#core;
    const results = core.allocateResults(capacity, this.#layout);
    const found = core.writeWords(0);
    core.call("lmk_detect", this.#handle, image, core.writeOptions(options), results, capacity, found);
    const count = core.readWord(found);
    return count > capacity ? this.#search(image, options, count) : core.readResults(results, count, this.#layout);
  }
}

/** A tracker lives in its model's memory, which the garbage collector cannot see into. */
const forgottenTrackers = new FinalizationRegistry(freeTracker);

/** @param {{ core: WasmCore, handle: number }} tracker */
function freeTracker({ core, handle }) {
  if (core.running) core.c.lmk_tracker_free(handle);
}

/** @implements {Tracker} */
class WasmTracker {
  #core;
  #handle;
  #layout;

  /**
   * @param {WasmCore} core
   * @param {number} handle
   * @param {Layout} layout
   */
  constructor(core, handle, layout) {
    this.#core = core;
    this.#handle = handle;
    this.#layout = layout;
    forgottenTrackers.register(this, { core, handle }, this);
  }

  /** @type {Tracker["update"]} */
  update(frame, options = {}) {
    checkOptions(options, ["boxes", "time"]);
    return withPixels(frame, (pixels) => this.#update(pixels, options));
  }

  /**
   * @param {Pixels} frame
   * @param {FrameOptions} options
   */
  #update(frame, options) {
    const pixels = checkedImage(frame);
    const boxes = options.boxes == null ? null : checkedBoxes(options.boxes);
    const [core, handle] = [this.#core, this.#liveHandle()];
    return core.scoped(() => {
      const found = core.writeWords(0);
      const given = boxes ? [core.writeFloats(boxes), boxes.length] : [0, 0];
      core.call("lmk_tracker_update", handle, core.writeImage(pixels), options.time ?? NaN, ...given, found);
      const count = core.readWord(found);
      const results = core.allocateResults(count, this.#layout);
      const ids = core.allocate(8 * count);
      core.c.lmk_tracker_results(handle, results, ids);
      const idOf = new BigInt64Array(core.buffer, ids, count);
      return core.readResults(results, count, this.#layout).map((instance, row) => {
        return { id: Number(idOf[row]), ...instance, box: boxes?.[row] ?? instance.box };
      });
    });
  }

  reset() {
    this.#core.c.lmk_tracker_reset(this.#liveHandle());
  }

  free() {
    if (forgottenTrackers.unregister(this)) freeTracker({ core: this.#core, handle: this.#handle });
    this.#handle = 0;
  }

  #liveHandle() {
    if (!this.#handle) throw badArgument("this tracker has been freed; make another");
    return this.#handle;
  }
}
