// Where the picture comes from: a photo, or the camera. As with models, the last choice wins.

import { decode } from "../lmk.js";
import { Camera } from "./camera.js";
import { byId, painted, setText } from "./dom.js";
import { attempt, showProblem } from "./notice.js";
import { setMirrored, showImage } from "./picture.js";

/** @import { Decoded } from "../lmk.js" */
/**
 * @typedef {object} Listeners
 * @property {() => void} onResize before a picture of a new size is used
 * @property {() => void} onStart for a photo, and for the camera before its first frame
 * @property {(pixels: Decoded, time: number) => void} onFrame for each frame of the camera, with its time in seconds
 * @property {() => void} onChange for when `busy` changes, or the camera stops
 */

export const CAMERA_FRAME = "camera.png"; // its name in downloads

export class Source {
  /** What the page waits for, in words. */
  busy = "";
  /** @type {{ name: string, pixels: Decoded } | null} */
  image = null;
  /** @type {Camera | null} */
  camera = null;
  #choices = 0;
  #listeners;

  /** @param {Listeners} listeners */
  constructor(listeners) {
    this.#listeners = listeners;
    byId("camera").onclick = () => attempt(() => (this.camera ? this.#stopCamera() : this.#startCamera()));
  }

  /** @param {File} file */
  openPhoto(file) {
    return this.whileBusy(`Reading ${file.name}…`, async (isWanted) => {
      const pixels = await decode(file);
      if (!isWanted()) return;
      this.#stopCamera();
      this.#setImage(file.name, pixels);
      this.#listeners.onStart();
    });
  }

  /**
   * @param {string} sign
   * @param {(isWanted: () => boolean) => unknown} work
   */
  async whileBusy(sign, work) {
    const choice = ++this.#choices;
    const isWanted = () => choice === this.#choices;
    this.busy = sign;
    this.#listeners.onChange();
    try {
      await painted();
      await work(isWanted);
    } catch (error) {
      if (isWanted()) throw error;
    } finally {
      if (isWanted()) this.busy = "";
      this.#listeners.onChange();
    }
  }

  #startCamera() {
    return this.whileBusy("Waiting for the camera…", async (isWanted) => {
      const camera = await Camera.open();
      if (!isWanted()) return camera.close();
      this.#setCamera(camera);
      this.#listeners.onStart();
      camera.play(
        (video, time) => this.#takeFrame(video, time).catch((error) => this.#stopCamera(error.message)),
        () => this.#stopCamera("The camera has stopped. Start it again, or choose a photo."),
      );
    });
  }

  /** The last frame stays on the page, with its points. */
  #stopCamera(problem = "") {
    this.camera?.close();
    this.#setCamera(null);
    this.#listeners.onChange();
    if (problem) showProblem(problem);
  }

  /** @param {Camera | null} camera */
  #setCamera(camera) {
    this.camera = camera;
    setText("camera", camera ? "Stop the camera" : "Start the camera");
    setMirrored(camera?.facesUser ?? false);
  }

  /**
   * @param {HTMLVideoElement} video
   * @param {number} time
   */
  async #takeFrame(video, time) {
    const pixels = await decode(video);
    this.#setImage(CAMERA_FRAME, pixels);
    this.#listeners.onFrame(pixels, time);
  }

  /**
   * @param {string} name
   * @param {Decoded} pixels
   */
  #setImage(name, pixels) {
    const before = this.image?.pixels;
    this.image = { name, pixels };
    showImage(pixels);
    if (pixels.width !== before?.width || pixels.height !== before.height) this.#listeners.onResize();
  }
}
