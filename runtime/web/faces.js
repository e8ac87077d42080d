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
