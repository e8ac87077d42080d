// The head pose and the eye openness of one face.

import { byId, setText } from "./dom.js";

/** @import { Instance, Model } from "../lmk.js" */

/**
 * @param {Model | undefined} model
 * @param {Instance | undefined} face
 */
export function showMeasures(model, face) {
  const { names = [], mirrorPairs = [] } = model?.scheme ?? {};
  const knowsFaces = names.length === 68 && mirrorPairs.some((pair) => pair.includes(36) && pair.includes(45));
  byId("pose").hidden = !knowsFaces;
  if (!model || !knowsFaces) return;
  const angles = face ? model.headPose(face.points) : [NaN, NaN, NaN];
  ["yaw", "pitch", "roll"].forEach((id, at) => setText(id, isNaN(angles[at]) ? "–" : `${Math.round(angles[at])}°`));
  const eyes = face ? model.eyeOpenness(face.points, face.visibility) : [NaN];
  setText("eyes", eyes.map((eye) => (isNaN(eye) ? "–" : eye.toFixed(2))).join(" · "));
}
