// What is drawn over the image: points, outlines, boxes, the scale bar and the line that is being measured.

import { cellKey, instanceIds, leastSure, pointKind } from "./cells.js";
import { figure } from "./dom.js";
import { editor, shown } from "./editor.js";
import { chainOf, curveOf, groupOf, listedIds, nameOf, project, unitName } from "./project.js";
import { spline } from "./splines.js";

const style = getComputedStyle(document.documentElement);
const COLOURS = Object.fromEntries(
  ["person", "model", "doubtful", "proposed"].map((kind) => [kind, style.getPropertyValue(`--${kind}`)]),
);
const MOST_NUMBERED = 40; // landmarks; more numbers would hide the image

/** A light line on a dark one, which shows on any image. */
function stroke(context, colour, trace, dashes = []) {
  context.beginPath();
  trace();
  context.setLineDash(dashes);
  for (const [strokeStyle, lineWidth] of [
    ["#000a", 3.5],
    [colour, 1.5],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.stroke();
  }
  context.setLineDash([]);
}

function write(context, text, x, y, fillStyle) {
  Object.assign(context, {
    font: "600 12px system-ui, sans-serif",
    strokeStyle: "#000",
    lineWidth: 3,
    lineJoin: "round",
    fillStyle,
  });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function polyline(context, positions) {
  positions.forEach((position, at) => (at ? context.lineTo(...position) : context.moveTo(...position)));
}

export function drawCrosshair(context, [x, y], gap, reach) {
  const arms = [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ];
  stroke(context, "#fff", () =>
    arms.forEach(([a, b]) =>
      polyline(
        context,
        [gap, reach].map((r) => [x + a * r, y + b * r]),
      ),
    ),
  );
}

/** A ring for a person's point, and a diamond for a model's. Both are hollow, so that the place itself shows. */
function drawPoint(context, [x, y], point, scale) {
  const colour = COLOURS[pointKind(point)];
  const diamond = [
    [7, 0],
    [0, 7],
    [-7, 0],
    [0, -7],
    [7, 0],
  ].map(([a, b]) => [x + a, y + b]);
  stroke(context, colour, () => (point.model ? polyline(context, diamond) : context.arc(x, y, 5.5, 0, 2 * Math.PI)));
  if (point.doubtful)
    stroke(context, colour, () => context.arc(x, y, Math.max(point.error * scale, 15), 0, 2 * Math.PI), [5, 4]);
  context.fillStyle = colour;
  context.fillRect(x - 1, y - 1, 2, 2);
}

/** Its points are small, since only the line matters. */
function drawCurve(context, curve, positionOf, colour) {
  stroke(context, colour, () => polyline(context, spline(chainOf(curve).map(positionOf).filter(Boolean))));
  for (const position of curve.points.map(positionOf).filter(Boolean))
    stroke(context, colour, () => context.arc(...position, 1.5, 0, 2 * Math.PI));
}

export function drawLabels(context, viewport, withNames) {
  const cells = shown();
  for (const instance of instanceIds(cells)) {
    const isChosen = instance === editor.instance;
    const positionOf = (id) => cells[cellKey(instance, id)]?.xy && viewport.toScreen(cells[cellKey(instance, id)].xy);
    context.globalAlpha = isChosen ? 0.6 : 0.35;
    for (const line of project.outlines)
      stroke(context, "#fff", () => polyline(context, line.map(positionOf).filter(Boolean)));
    const box = cells[cellKey(instance, "box")];
    if (box) drawBox(context, viewport.toScreen(box.slice(0, 2)), viewport.toScreen(box.slice(2)));
    context.globalAlpha = isChosen ? 1 : 0.6;
    for (const curve of project.curves)
      drawCurve(context, curve, positionOf, COLOURS[pointKind(leastSure(cells, instance, curve.points))]);
    listedIds().forEach((id, at, listed) => {
      const [group, curve] = [groupOf(id), curveOf(id)];
      const [point, position] = [leastSure(cells, instance, group), positionOf(group[group.length >> 1])];
      if (!position) return;
      const isCurrent = isChosen && group.includes(editor.landmark);
      if (!curve) drawPoint(context, position, point, viewport.scale);
      if (isCurrent && withNames && !curve) drawCrosshair(context, position, 10, 18);
      const text = isCurrent || point.doubtful ? nameOf(id) : listed.length <= MOST_NUMBERED ? String(at + 1) : "";
      const gap = isCurrent || point.doubtful ? 14 : 7;
      if (isChosen && withNames) write(context, text, position[0] + gap, position[1] - gap, COLOURS[pointKind(point)]);
    });
  }
  context.globalAlpha = 1;
  for (const click of editor.trace ?? []) drawCrosshair(context, viewport.toScreen(click), 3, 9);
}

/** The points that a question is about: squares, since they are nobody's yet. */
export function drawProposal(context, viewport, cells) {
  for (const instance of instanceIds(cells)) {
    project.landmarks.forEach(([id], at) => {
      const xy = cells[cellKey(instance, id)]?.xy;
      if (!xy) return;
      const [x, y] = viewport.toScreen(xy);
      stroke(context, COLOURS.proposed, () => context.rect(x - 6, y - 6, 12, 12));
      if (project.landmarks.length <= MOST_NUMBERED) write(context, String(at + 1), x + 9, y + 16, COLOURS.proposed);
    });
  }
}

function drawBox(context, [x0, y0], [x1, y1]) {
  stroke(context, "#fff", () => context.rect(x0, y0, x1 - x0, y1 - y0), [6, 4]);
}

export function drawTool(context, viewport, pointer) {
  if (!editor.tool?.start) return;
  const ends = [editor.tool.start, editor.tool.end ?? pointer ?? editor.tool.start].map((each) =>
    viewport.toScreen(each),
  );
  if (editor.tool.name === "box") return drawBox(context, ...ends);
  stroke(context, "#fff", () => polyline(context, ends));
  for (const end of ends) drawCrosshair(context, end, 3, 9);
}

/** A round length of about a hundred pixels on the screen. */
export function drawScaleBar(context, viewport, scale) {
  const about = (140 / viewport.scale) * scale;
  const power = 10 ** Math.floor(Math.log10(about));
  const length = [5, 2, 1].find((digit) => digit * power <= about * 1.001) * power;
  const [x, y, width] = [16, viewport.size[1] - 16, (length / scale) * viewport.scale];
  stroke(context, "#fff", () =>
    polyline(context, [
      [x, y - 6],
      [x, y],
      [x + width, y],
      [x + width, y - 6],
    ]),
  );
  write(context, `${figure(length)} ${unitName()}`, x + 6, y - 7, "#fff");
}
