// What a face's points tell. lmk.d.ts documents these as methods of a model.

import { checkedPoints } from "./checks.js";
import { badArgument } from "./errors.js";

/** @import { WasmCore } from "./core.js" */
/** @import { Model } from "./lmk.js" */

const MESH_POINTS = 478;
const NAMES = `
  browDownLeft browDownRight browInnerUp browOuterUpLeft browOuterUpRight cheekPuff cheekSquintLeft cheekSquintRight
  eyeBlinkLeft eyeBlinkRight eyeLookDownLeft eyeLookDownRight eyeLookInLeft eyeLookInRight eyeLookOutLeft
  eyeLookOutRight eyeLookUpLeft eyeLookUpRight eyeSquintLeft eyeSquintRight eyeWideLeft eyeWideRight jawForward
  jawLeft jawOpen jawRight mouthClose mouthDimpleLeft mouthDimpleRight mouthFrownLeft mouthFrownRight mouthFunnel
  mouthLeft mouthLowerDownLeft mouthLowerDownRight mouthPressLeft mouthPressRight mouthPucker mouthRight
  mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmileLeft mouthSmileRight mouthStretchLeft
  mouthStretchRight mouthUpperUpLeft mouthUpperUpRight noseSneerLeft noseSneerRight tongueOut
`;
export const BLENDSHAPES = Object.freeze(NAMES.trim().split(/\s+/));

const RULE = "one face's points are a list of [x, y]";

/** @type {(core: WasmCore, points: unknown) => ReturnType<Model["headPose"]>} */
export function headPose(core, points) {
  const [yaw, pitch, roll] = measure(core, "lmk_head_pose", points, 3);
  return [yaw, pitch, roll];
}

/** @type {(core: WasmCore, points: unknown, visibility?: ArrayLike<number>) => ReturnType<Model["eyeOpenness"]>} */
export function eyeOpenness(core, points, visibility) {
  const [left, right] = measure(core, "lmk_visible_eye_openness", points, 2, (count) => {
    const seen = visibility === undefined ? Array(count).fill(1) : Array.from(visibility ?? []);
    if (seen.length === count && seen.every((each) => typeof each === "number")) return [seen];
    throw badArgument(`visibility is a list of ${count} numbers, one for each point`);
  });
  return [left, right];
}

/** @type {(core: WasmCore, points: unknown) => ReturnType<Model["fivePoints"]>} */
export function fivePoints(core, points) {
  const face = checkedPoints(points, RULE);
  return core.scoped(() => {
    const address = core.allocate(4 * 10);
    core.call("lmk_five_points", core.writeFloats(face), face.length, 1, address);
    const floats = new Float32Array(core.buffer, address, 10);
    const five = [0, 2, 4, 6, 8].map((at) => [floats[at], floats[at + 1]]);
    return /** @type {ReturnType<Model["fivePoints"]>} */ (five);
  });
}

/** @type {(core: WasmCore, points: unknown, depths: ArrayLike<number> | null) => number[]} */
export function blendshapes(core, points, depths) {
  const [face, deep] = [checkedPoints(points, RULE), Array.from(depths ?? [])];
  if (face.length !== MESH_POINTS || deep.length !== MESH_POINTS || deep.some((each) => typeof each !== "number")) {
    const given = `${face.length} points and ${deep.length} depths`;
    throw badArgument(`blendshapes takes the 478 points and depths that face478 gives, as numbers, not ${given}`);
  }
  return core.scoped(() => {
    const address = core.allocate(4 * BLENDSHAPES.length);
    core.c.lmk_blendshapes(core.writeFloats(face), core.writeFloats([deep]), 1, address);
    return [...new Float32Array(core.buffer, address, BLENDSHAPES.length)];
  });
}

/** @type {(core: WasmCore) => ReturnType<Model["faceTriangles"]>} */
export function faceTriangles(core) {
  return core.scoped(() => {
    const count = core.writeWords(0);
    const corners = new Uint16Array(core.buffer, core.c.lmk_face_triangles(count), 3 * core.readWord(count));
    /** @type {ReturnType<Model["faceTriangles"]>} */
    const triangles = [];
    for (let at = 0; at < corners.length; at += 3) triangles.push([corners[at], corners[at + 1], corners[at + 2]]);
    return triangles;
  });
}

/**
 * @param {WasmCore} core
 * @param {string} name of the core's function
 * @param {unknown} points
 * @param {number} count of the numbers that it gives
 * @param {(count: number) => number[][]} more the arrays that it takes after that many points
 */
function measure(core, name, points, count, more = () => []) {
  const face = checkedPoints(points, RULE);
  if (![478, 68].includes(face.length)) throw badArgument(`this takes a face of 478 or 68 points, not ${face.length}`);
  return core.scoped(() => {
    const address = core.allocate(4 * count);
    const given = [face.flat(), ...more(face.length)].map((values) => {
      const all = core.writeFloats([values]);
      if (face.length === 68) return all;
      const chosen = core.allocate(4 * 2 * 68);
      core.c.lmk_face68_of_478(all, values.length / face.length, 1, chosen);
      return chosen;
    });
    core.c[name](...given, 1, address);
    return [...new Float32Array(core.buffer, address, count)];
  });
}
