// Loading the model that the user chooses. That takes time, and the user may choose again meanwhile: the last wins.

import { load } from "../lmk.js";
import { byId, painted, setText } from "./dom.js";
import { isFaceMesh } from "./measures.js";
import { addOwnModel, choiceOf, menu } from "./menu.js";
import { attempt, showFailedDownload } from "./notice.js";

/** @import { Model } from "../lmk.js" */
/** @typedef {{ model: Model, name: string, triangles: number[][], option: HTMLOptionElement }} Loaded */

/** @type {HTMLInputElement} */
const anyRotation = byId("rotation");

export class Models {
  /** What the page waits for, in words. */
  busy = "";
  /** @type {Loaded | null} */
  #loaded = null;
  #choices = 0;
  #onChange;

  /** @param {() => void} onChange for when a model starts to load, and when one comes into use */
  constructor(onChange) {
    this.#onChange = onChange;
    menu.onchange = () => attempt(() => this.use(menu.selectedOptions[0]));
  }

  /** None while the menu names one that is on its way. */
  get current() {
    return this.busy ? null : this.#loaded;
  }

  get rotation() {
    return anyRotation.checked ? "any" : "upright";
  }

  /**
   * If the model does not load, the last one comes back into use.
   * @param {HTMLOptionElement | File} wish
   */
  async use(wish = menu.options[0]) {
    const choice = ++this.#choices;
    const { name, source } = wish instanceof File ? { name: wish.name, source: wish } : choiceOf(wish);
    if (!(wish instanceof File)) wish.selected = true;
    this.busy = `Loading ${name}…`;
    showFailedDownload("");
    this.#onChange();
    try {
      const model = await load(source);
      await painted();
      if (choice !== this.#choices) return model.free();
      const option = wish instanceof File ? addOwnModel(wish, model) : wish;
      this.#loaded?.model.free();
      const triangles = isFaceMesh(model) ? model.faceTriangles() : [];
      this.#loaded = { model, name: choiceOf(option).name, triangles, option };
      describe(model, source instanceof File);
    } catch (error) {
      if (choice !== this.#choices) return;
      if (source instanceof File) throw error;
      byId("retry").onclick = () => (menu.focus({ preventScroll: true }), attempt(() => this.use(wish)));
      showFailedDownload(`The model did not load. ${/** @type {Error} */ (error).message}`);
    } finally {
      if (choice === this.#choices) {
        this.busy = "";
        menu.selectedIndex = this.#loaded?.option.index ?? -1;
        this.#onChange();
      }
    }
  }
}

/** @type {(model: Model, isOwn: boolean) => void} */
function describe(model, isOwn) {
  anyRotation.disabled = !takesAnyRotation(model);
  anyRotation.checked &&= !anyRotation.disabled;
  setText("terms", model.terms ?? "This model states no terms.");
  byId("bundled-terms").hidden = isOwn;
  byId("box").hidden = !model.needsBoxes;
  byId("expression").hidden = byId("mesh-layer").hidden = !isFaceMesh(model);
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
