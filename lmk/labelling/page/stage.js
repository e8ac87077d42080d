// The canvas, its magnifier, and the line below that says what to do next.

import { instanceIds } from "./cells.js";
import { $ } from "./dom.js";
import { editor, firstLacking, pointOf, shown } from "./editor.js";
import { drawCrosshair, drawLabels, drawProposal, drawScaleBar, drawTool } from "./overlay.js";
import { curveOf, isDone, nameOf, project } from "./project.js";
import { rendered } from "./rendering.js";
import { scaleText } from "./scale-dialog.js";
import { Viewport, view } from "./viewport.js";

const [MAGNIFICATION, LENS_ROOM] = [4, 230];
const lens = new Viewport($("magnifier"));

export const stage = {
  pointer: null, // on the screen
  followsKeys: false, // the magnifier then shows the point that the arrows move
  magnifies: localStorage.getItem("magnifier") !== "off",
  showsLabels: true,
};

const pixelLength = () =>
  editor.cells.scale ?? (project.unit === "mm" ? editor.picture.spacing : null) ?? project.scale;

function cleared(viewport) {
  const [width, height] = viewport.size.map((side) => Math.round(side * devicePixelRatio));
  if (viewport.canvas.width !== width || viewport.canvas.height !== height)
    Object.assign(viewport.canvas, { width, height });
  const context = viewport.canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, ...viewport.size);
  return context;
}

function drawScene(viewport, pointer) {
  const context = cleared(viewport);
  editor.picture.draw(context, viewport);
  if (stage.showsLabels) drawLabels(context, viewport, viewport === view);
  if (stage.showsLabels && editor.question) drawProposal(context, viewport, editor.question.cells);
  drawTool(context, viewport, pointer);
  return context;
}

function drawMagnifier(focus, pointer) {
  lens.canvas.hidden = !(focus && stage.magnifies);
  if (lens.canvas.hidden) return;
  const [x, y] = view.toScreen(focus);
  lens.canvas.classList.toggle("left", x > view.size[0] - LENS_ROOM && y < LENS_ROOM);
  Object.assign(lens, { centre: focus, scale: Math.max(view.scale * MAGNIFICATION, 1) });
  drawCrosshair(drawScene(lens, pointer), lens.toScreen(focus), 10, 26);
}

function tracingHint({ name, start, end }) {
  const way = [start !== null && ` from “${nameOf(start)}”`, end !== null && ` to “${nameOf(end)}”`].filter(Boolean);
  const other = pointOf(editor.target)?.xy ? "drag it" : "press H to hide it";
  return `Trace “${name}”${way.join("")} in a few clicks, or ${other}.`;
}

function hint() {
  const [chosen, target] = [editor.landmark, editor.target].map(nameOf);
  if (editor.loading) return "Opening…";
  if (!editor.picture) return "";
  if (editor.tool?.name === "ruler")
    return `Click ${editor.tool.start ? "the other" : "one"} end of a known length. Esc cancels.`;
  if (editor.tool)
    return editor.tool.start ? "Click the opposite corner, or here again for no box." : "Click a corner of the box.";
  if (!project.landmarks.length) return "Name the landmarks first, under Landmarks.";
  if (editor.cells.skip) return "This image is skipped. X takes it back.";
  if (editor.question) return "Check the blue squares, and answer on the right.";
  const byModel = Object.values(shown()).some((cell) => cell.model);
  const enter = `Enter ${byModel ? "accepts all" : "goes on"}.`;
  if (editor.trace) return `Click further along “${target}”. Enter ends the curve.`;
  if (curveOf(editor.target)) return tracingHint(curveOf(editor.target));
  if (target !== undefined && !pointOf(editor.target)) return `Click “${target}”, or press H if it is not visible.`;
  if (firstLacking()) return "Another specimen here still lacks a point. Enter goes to it.";
  if (target !== undefined) return `Click where “${target}” belongs, or use the arrows. ${enter}`;
  if (pointOf(editor.landmark)?.xy) return `Drag any point, or move “${chosen}” with the arrows. ${enter}`;
  if (byModel) return "Drag any point that the model got wrong. Enter accepts all.";
  return isDone(project.images.get(editor.image)) ? "This image is done. Enter goes to the next." : "";
}

function readout(focus) {
  const scale = pixelLength();
  const parts = [focus?.map((value) => value.toFixed(1)).join(", "), `${Math.round(view.scale * 100)}%`];
  return [...parts, scale ? scaleText(scale) : "no scale"].filter(Boolean).join("  ·  ");
}

export const redrawStage = rendered(() => {
  const empty = project.folder && !project.images.size && "There are no images yet. Take frames from a video.";
  $("placeholder").textContent = (editor.loading ? "" : editor.fault) || empty || "";
  $("placeholder").hidden = !$("placeholder").textContent;
  $("hint").textContent = $("hint").title = hint();
  if (!editor.picture) {
    [lens.canvas.hidden, $("readout").textContent] = [true, ""];
    return cleared(view);
  }
  const pointer = stage.pointer && view.toImage(stage.pointer);
  const focus = ((stage.followsKeys || editor.preview) && pointOf(editor.landmark)?.xy) || pointer;
  const context = drawScene(view, pointer);
  if (pixelLength()) drawScaleBar(context, view, pixelLength());
  drawMagnifier(focus, pointer);
  $("readout").textContent = readout(focus);
});
