// Zoom and pan. In the image, a whole number is a pixel's centre; on the screen, CSS pixels count from the stage's corner.

import { $, clamp } from "./dom.js";
import { redraw } from "./rendering.js";

const [MARGIN, MOST_ZOOM] = [8, 64];

export class Viewport {
  scale = 1; // screen pixels to an image's pixel
  centre = [0, 0];

  constructor(canvas) {
    this.canvas = canvas;
  }

  get size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  toScreen(position) {
    return this.size.map((side, axis) => (position[axis] - this.centre[axis]) * this.scale + side / 2);
  }

  toImage(position) {
    return this.size.map((side, axis) => (position[axis] - side / 2) / this.scale + this.centre[axis]);
  }
}

export const view = new Viewport($("canvas"));

let [fitted, fitScale, sides] = [null, 1, [1, 1]];

export function fit(picture) {
  sides = [picture.width, picture.height];
  fitScale = Math.min(...view.size.map((side, axis) => Math.max(side - 2 * MARGIN, 1) / sides[axis]));
  lookAt(
    sides.map((side) => (side - 1) / 2),
    fitScale,
  );
  fitted = picture;
}

/** Some of the image always stays in sight. */
export function lookAt(centre, scale = view.scale) {
  view.centre = centre.map((value, axis) => clamp(value, -0.5, sides[axis] - 0.5));
  [view.scale, fitted] = [scale, null];
  redraw();
}

/** The place under `pivot`, on the screen, stays there. */
export function zoom(factor, pivot = view.toScreen(view.centre)) {
  const [fixed, scale] = [view.toImage(pivot), clamp(view.scale * factor, fitScale / 2, Math.max(MOST_ZOOM, fitScale))];
  lookAt(
    fixed.map((value, axis) => value + ((view.centre[axis] - value) * view.scale) / scale),
    scale,
  );
}

export function zoomTo(position) {
  lookAt(position, Math.max(view.scale, Math.min(4 * fitScale, MOST_ZOOM)));
}

export function bringIntoView(position) {
  if (view.toScreen(position).some((value, axis) => value < 0 || value > view.size[axis])) lookAt(position);
}

new ResizeObserver(() => (fitted ? fit(fitted) : redraw())).observe($("stage"));
