// How far the user had to move each model's points, by the number of images that it was trained on.

import { figure } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [36, 250, 8, 78];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const text = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);

/** The last training at each count, among those whose points the user has checked. */
export function curvePoints(rounds) {
  const byCount = new Map(rounds.filter((round) => round.checked).map((round) => [round.images, round]));
  return [...byCount.values()].sort((a, b) => a.images - b.images);
}

export function drawCurve(points) {
  const [fewest, most] = [points[0].images, points.at(-1).images];
  const worst = Math.max(...points.map((point) => point.correction)) || 1;
  const x = ({ images }) => LEFT + 8 + ((images - fewest) / (most - fewest)) * (RIGHT - LEFT - 8);
  const y = ({ correction }) => BOTTOM - (correction / worst) * (BOTTOM - TOP);
  const describe = ({ correction, images, model }) =>
    `${figure(correction)} px, trained on ${images} images (${model})`;
  const dot = (point) => shape("circle", { cx: x(point), cy: y(point), r: 3 }, shape("title", {}, describe(point)));
  return shape(
    "g",
    {},
    shape("path", { d: `M${LEFT} ${TOP - 4}V${BOTTOM}H${RIGHT + 6}` }),
    text(LEFT - 4, TOP + 4, "end", figure(worst, 2)),
    text(LEFT - 4, BOTTOM + 3, "end", "0"),
    text(LEFT - 4, (TOP + BOTTOM) / 2 + 4, "end", "px"),
    ...[points[0], points.at(-1)].map((point) => text(x(point), BOTTOM + 13, "middle", String(point.images))),
    text((LEFT + RIGHT) / 2, BOTTOM + 15, "middle", "images trained on"),
    shape("polyline", { points: points.map((point) => `${x(point)},${y(point)}`).join(" ") }),
    ...points.map(dot),
  );
}
