// The head pose, the eye openness and the expression of one face.

import { BLENDSHAPES } from "../lmk.js";
import { byId, element, setText } from "./dom.js";

/** @import { Instance, Model } from "../lmk.js" */

// These are always in sight, two to a row.
const MAIN_SHAPES = [
  ...["eyeBlinkLeft", "eyeBlinkRight", "mouthSmileLeft", "mouthSmileRight"],
  ...["browOuterUpLeft", "browOuterUpRight", "jawOpen", "mouthPucker"],
];

const meters = BLENDSHAPES.map(() => document.createElement("meter"));
/** @param {string} name */
const labelled = (name) => element("label", name, meters[BLENDSHAPES.indexOf(name)]);
byId("main-shapes").append(...MAIN_SHAPES.map(labelled));
const others = BLENDSHAPES.filter((name) => !MAIN_SHAPES.includes(name));
const pairs = others.filter((name) => name.endsWith("Left")).flatMap((name) => [name, name.replace("Left", "Right")]);
byId("other-shapes").append(...[...new Set([...pairs, ...others])].map(labelled));

/**
 * Users name the points as they like, so a face is known by the twins at its outer eye corners.
 * @type {(model: Model, count: number, corners: number[]) => boolean}
 */
function isFace({ scheme: { names, mirrorPairs } }, count, corners) {
  return names.length === count && mirrorPairs.some((pair) => corners.every((corner) => pair.includes(corner)));
}

/** @param {Model} model */
export function isFaceMesh(model) {
  return model.hasDepths && isFace(model, 478, [33, 263]);
}

/**
 * @param {Model | undefined} model
 * @param {Instance | undefined} face
 */
export function showExpression(model, face) {
  const values = model && face && isFaceMesh(model) ? model.blendshapes(face.points, face.depths) : [];
  meters.forEach((meter, at) => {
    meter.value = values[at] || 0;
    meter.style.setProperty("--value", `${100 * meter.value}%`);
  });
}

/**
 * @param {Model | undefined} model
 * @param {Instance | undefined} face
 */
export function showMeasures(model, face) {
  const knowsFaces = model && (isFace(model, 68, [36, 45]) || isFaceMesh(model));
  byId("pose").hidden = !knowsFaces;
  if (!model || !knowsFaces) return;
  const angles = face ? model.headPose(face.points) : [NaN, NaN, NaN];
  ["yaw", "pitch", "roll"].forEach((id, at) => setText(id, isNaN(angles[at]) ? "–" : `${Math.round(angles[at])}°`));
  const eyes = face ? model.eyeOpenness(face.points, face.visibility) : [NaN];
  setText("eyes", eyes.map((eye) => (isNaN(eye) ? "–" : eye.toFixed(2))).join(" · "));
}
