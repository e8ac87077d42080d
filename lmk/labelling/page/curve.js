// The expected error after each training, by the number of accepted images.

import { figure } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [36, 250, 8, 78];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const text = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);

/** The last training at each count, among those whose errors are in the newest one's unit. */
export function curvePoints(rounds) {
  const validated = rounds.filter((round) => Number.isFinite(round.validation?.mean_error));
  const comparable = validated.filter((round) => round.validation.unit === validated.at(-1).validation.unit);
  const byCount = new Map(
    comparable.map(({ images, model, validation }) => [images, { images, model, ...validation }]),
  );
  return [...byCount.values()]
    .filter((point) => point.images <= comparable.at(-1).images)
    .sort((a, b) => a.images - b.images);
}

export function drawCurve(points) {
  const [fewest, most] = [points[0].images, points.at(-1).images];
  const worst = Math.max(...points.map((point) => point.mean_error)) || 1;
  const x = ({ images }) => LEFT + 8 + ((images - fewest) / (most - fewest)) * (RIGHT - LEFT - 8);
  const y = (point) => BOTTOM - (point.mean_error / worst) * (BOTTOM - TOP);
  const describe = (point) => `${figure(point.mean_error)} ${point.unit} from ${point.images} images (${point.model})`;
  return shape(
    "g",
    {},
    shape("path", { d: `M${LEFT} ${TOP - 4}V${BOTTOM}H${RIGHT + 6}` }),
    text(LEFT - 4, TOP + 4, "end", figure(worst, 2)),
    text(LEFT - 4, BOTTOM + 3, "end", "0"),
    text(LEFT - 4, (TOP + BOTTOM) / 2 + 4, "end", points[0].unit),
    ...[points[0], points.at(-1)].map((point) => text(x(point), BOTTOM + 13, "middle", String(point.images))),
    text((LEFT + RIGHT) / 2, BOTTOM + 15, "middle", "accepted images"),
    shape("polyline", { points: points.map((point) => `${x(point)},${y(point)}`).join(" ") }),
    ...points.map((point) =>
      shape("circle", { cx: x(point), cy: y(point), r: 3 }, shape("title", {}, describe(point))),
    ),
  );
}
