// An image's pixels: its overview, and sharper tiles of whatever is looked at. The server applies brightness and
// contrast, since only it has all the bits of a deep image.

import { NoAnswer } from "./api.js";
import { $ } from "./dom.js";
import { redraw } from "./rendering.js";

const KEPT_TILES = 160;
const AT_ONCE = 3; // of a browser's six connections, so that saving never waits behind tiles

function fetchImage(address) {
  const image = new Image();
  return new Promise((resolve, reject) => {
    image.onload = () => resolve(image);
    image.onerror = () => reject(new NoAnswer("the image could not be fetched; check that lmk label is running"));
    image.src = address;
  });
}

export class Picture {
  #overview = null; // { query, image }
  #tiles = new Map(); // by address, the last used last; null for one that failed or is on its way
  #fetching = 0;
  #adjusting = false;

  static async load(image, description) {
    const picture = Object.assign(new Picture(), description, { address: `api/images/${image}` });
    await picture.#fetchOverview();
    return picture;
  }

  /** Draw it as the viewport shows it. */
  draw(context, viewport) {
    if (this.#overview.query !== this.#query()) this.#adjust();
    const level = Math.max(Math.floor(-Math.log2(viewport.scale * devicePixelRatio)), 0);
    context.imageSmoothingEnabled = true;
    context.imageSmoothingQuality = "medium";
    this.#paint(context, viewport, this.#overview.image, this.top, [0, 0]);
    if (this.#adjusting || (level >= this.top && level > 0)) return;

    context.imageSmoothingEnabled = viewport.scale < 5; // from there on, the user is counting pixels
    const side = this.tile * 2 ** level;
    const [first, last] = [[0, 0], viewport.size].map((corner) =>
      viewport.toImage(corner).map((value) => (value + 0.5) / side),
    );
    for (let row = Math.max(Math.floor(first[1]), 0); row < Math.min(last[1], this.height / side); row++) {
      for (let column = Math.max(Math.floor(first[0]), 0); column < Math.min(last[0], this.width / side); column++) {
        const tile = this.#tile(`${this.address}/tiles/${level}/${column}/${row}?${this.#overview.query}`);
        if (tile) this.#paint(context, viewport, tile, level, [column * side, row * side]);
      }
    }
  }

  #paint(context, viewport, image, level, corner) {
    // On whole pixels of the screen, so that no seam shows between tiles.
    const edges = (position) =>
      viewport
        .toScreen(position.map((value) => value - 0.5))
        .map((value) => Math.round(value * devicePixelRatio) / devicePixelRatio);
    const [[x0, y0], [x1, y1]] = [
      corner,
      [corner[0] + image.width * 2 ** level, corner[1] + image.height * 2 ** level],
    ].map(edges);
    context.drawImage(image, x0, y0, x1 - x0, y1 - y0);
  }

  #query() {
    const [low, high] = this.window;
    const width = (high - low) / 2 ** $("contrast").valueAsNumber;
    const middle = (low + high) / 2 - ($("brightness").valueAsNumber * Math.max(high - low, width)) / 2;
    return new URLSearchParams({ version: this.version, low: middle - width / 2, high: middle + width / 2 }).toString();
  }

  async #fetchOverview() {
    const query = this.#query();
    this.#overview = { query, image: await fetchImage(`${this.address}/overview?${query}`) };
  }

  /** One request at a time, so that a slider is followed as fast as the server can, and no faster. */
  #adjust() {
    if (this.#adjusting) return;
    this.#adjusting = true;
    this.#fetchOverview()
      .then(
        () => redraw(),
        () => {},
      )
      .finally(() => (this.#adjusting = false));
  }

  #tile(address) {
    const tile = this.#tiles.get(address);
    if (tile !== undefined) {
      this.#tiles.delete(address);
      this.#tiles.set(address, tile);
    } else if (this.#fetching < AT_ONCE) {
      this.#fetchTile(address);
    }
    return tile;
  }

  async #fetchTile(address) {
    this.#fetching++;
    this.#tiles.set(address, null);
    try {
      this.#tiles.set(address, await fetchImage(address));
    } catch {
      setTimeout(() => this.#tiles.delete(address), 2000); // the overview stands in until the next try
    }
    if (this.#tiles.size > KEPT_TILES) this.#tiles.delete(this.#tiles.keys().next().value);
    this.#fetching--;
    redraw();
  }
}
