// The picture on the page, and the landmarks over it. The overlay's units are the image's pixels.

import { byId, element } from "./dom.js";

/** @import { Box, Decoded, Instance, Point, Scheme } from "../lmk.js" */

const VISIBLE = 0.5; // a point of less visibility is drawn hollow
// A dot's width is a share of its box's, within limits in the screen's pixels.
const DOT = { share: 0.026, least: 1.5, most: 6, ofMesh: 0.35 };
const SCORE_WIDTH = 80; // of the screen's pixels; on a narrower box, the score would cover its neighbours

const picture = byId("picture");
/** @type {HTMLCanvasElement} */
const canvas = byId("pixels");
const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @param {Decoded} image */
export function showImage({ data, width, height }) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.putImageData(new ImageData(data, width, height), 0, 0);
  byId("overlay").setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`); // an integer is a pixel's centre
  picture.style.setProperty("--aspect", String(width / height));
  picture.hidden = false;
  byId("invitation").hidden = true;
}

/**
 * Only the view is mirrored, never the coordinates.
 * @param {boolean} mirrored
 */
export function setMirrored(mirrored) {
  picture.classList.toggle("mirrored", mirrored);
}

/**
 * @param {Instance[]} instances
 * @param {Scheme["outlines"]} outlines
 * @param {number[][]} triangles none unless the points are a mesh
 */
export function showInstances(instances, outlines, triangles) {
  const scale = picture.clientWidth / canvas.width;
  const narrowest = Math.min(...instances.map(({ box }) => box[2] - box[0])) * scale;
  const dot = Math.min(Math.max(DOT.share * narrowest, DOT.least), DOT.most) * (triangles.length ? DOT.ofMesh : 1);
  /** @type {(id: string, pathsOf: (instance: Instance) => string[]) => void} */
  const draw = (id, pathsOf) => {
    const paths = instances.flatMap(pathsOf).filter((path) => !path.includes("NaN"));
    byId(id).setAttribute("d", paths.join(""));
  };
  /** @type {(instance: Instance, hidden: boolean) => Point[]} */
  const those = ({ points, visibility }, hidden) => points.filter((_, k) => visibility[k] < VISIBLE === hidden);
  for (const id of ["point-rims", "points"]) {
    draw(id, (instance) => those(instance, false).map((point) => `M${point}h0`));
    draw(`hidden-${id}`, (instance) => those(instance, true).map((point) => circle(point, (0.7 * dot) / scale)));
  }
  draw("mesh", ({ points }) => surface(points, triangles));
  draw("outlines", ({ points }) => outlines.map((chain) => `M${chain.map((index) => points[index]).join("L")}`));
  draw("error-circles", ({ points, expectedErrors }) => points.map((point, k) => circle(point, expectedErrors[k])));
  draw("boxes", ({ box }) => [rectangle(box)]);
  picture.style.setProperty("--dot", `${dot}px`);
  byId("labels").replaceChildren(...instances.map((instance, row) => label(instance, row, narrowest > SCORE_WIDTH)));
}

/**
 * @param {string} id of a path in the overlay
 * @param {boolean} shown
 */
export function showLayer(id, shown) {
  byId(id).toggleAttribute("hidden", !shown);
  if (id === "boxes") byId("labels").hidden = !shown;
}

/**
 * Let a mouse or a finger drag boxes on the picture.
 * @param {((box: Box) => void) | null} onBox null turns it off
 */
export function takeBoxes(onBox) {
  picture.classList.toggle("takes-box", onBox !== null);
  picture.onpointerdown = (down) => {
    if (!onBox) return;
    const [x, y] = placeOf(down);
    picture.setPointerCapture(down.pointerId);
    picture.onlostpointercapture = () => (picture.onpointermove = null);
    picture.onpointermove = (move) => {
      const [u, v] = placeOf(move);
      if (u !== x && v !== y) onBox([Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)]);
    };
  };
}

/**
 * The image's pixel under the pointer.
 * @param {PointerEvent} event
 */
function placeOf({ clientX, clientY }) {
  const { left, right, top, width, height } = picture.getBoundingClientRect();
  const across = picture.classList.contains("mirrored") ? right - clientX : clientX - left;
  return [(across / width) * canvas.width, ((clientY - top) / height) * canvas.height].map(Math.floor);
}

/**
 * @param {Instance & { id?: number }} instance
 * @param {number} row
 * @param {boolean} withScore
 */
function label({ box, score, id }, row, withScore) {
  const made = element("span", String((id ?? row) + 1));
  if (withScore && !Number.isNaN(score)) made.append(` · ${Math.round(100 * score)}%`);
  const left = picture.classList.contains("mirrored") ? canvas.width - box[2] - 0.5 : box[0] + 0.5;
  made.style.left = `${Math.max((100 * left) / canvas.width, 0)}%`;
  made.style.top = `max(1.1rem, ${(100 * (box[1] + 0.5)) / canvas.height}%)`;
  return made;
}

/**
 * The triangles that face the camera.
 * @param {Point[]} points
 * @param {number[][]} triangles
 */
function surface(points, triangles) {
  const places = triangles.length ? points.map(([x, y]) => `${x.toFixed(2)},${y.toFixed(2)}`) : [];
  /** @param {number[]} corners */
  const isSeen = (corners) => {
    const [[ax, ay], [bx, by], [cx, cy]] = corners.map((corner) => points[corner]);
    return (bx - ax) * (cy - ay) < (cx - ax) * (by - ay);
  };
  return triangles.filter(isSeen).map(([a, b, c]) => `M${places[a]}L${places[b]}L${places[c]}Z`);
}

/** @param {Box} box */
function rectangle([x0, y0, x1, y1]) {
  return `M${x0},${y0}H${x1}V${y1}H${x0}Z`;
}

/**
 * @param {Point} centre
 * @param {number} radius
 */
function circle([x, y], radius) {
  const half = `a${radius},${radius} 0 0 0 `;
  return `M${x - radius},${y}${half}${2 * radius},0${half}${-2 * radius},0`;
}
