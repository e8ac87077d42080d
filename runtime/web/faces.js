// What a face's points tell. lmk.d.ts documents these as methods of a model.

import { checkedPoints } from "./checks.js";
import { badArgument } from "./errors.js";

/** @import { WasmCore } from "./core.js" */
/** @import { Model } from "./lmk.js" */

const RULE = "one face's points are a list of [x, y]";

/** @type {(core: WasmCore, points: unknown) => ReturnType<Model["headPose"]>} */
export function headPose(core, points) {
  const [yaw, pitch, roll] = measure(core, "lmk_head_pose", points, 3);
  return [yaw, pitch, roll];
}

/** @type {(core: WasmCore, points: unknown, visibility?: ArrayLike<number>) => ReturnType<Model["eyeOpenness"]>} */
export function eyeOpenness(core, points, visibility) {
  const seen = visibility === undefined ? Array(68).fill(1) : Array.from(visibility ?? []);
  if (seen.length !== 68 || seen.some((each) => typeof each !== "number")) {
    throw badArgument("visibility is a list of 68 numbers, one for each point");
  }
  const [left, right] = measure(core, "lmk_visible_eye_openness", points, 2, [seen]);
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

/**
 * @param {WasmCore} core
 * @param {string} name of the core's function
 * @param {unknown} points
 * @param {number} count of the numbers that it gives
 * @param {number[][]} more arrays that it takes after the points
 */
function measure(core, name, points, count, more = []) {
  const face = checkedPoints(points, RULE);
  if (face.length !== 68) throw badArgument(`this takes a face of 68 points, not ${face.length}`);
  return core.scoped(() => {
    const address = core.allocate(4 * count);
    core.c[name](core.writeFloats(face), ...more.map((each) => core.writeFloats([each])), 1, address);
    return [...new Float32Array(core.buffer, address, count)];
  });
}
