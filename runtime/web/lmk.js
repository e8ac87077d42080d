// lmk.d.ts documents all that this module offers. It adds the bundled models' names to slim.js.

import { BUNDLED } from "./bundled.js";
import { failure } from "./errors.js";
import { inPackage, IN_NODE } from "./files.js";
import { load as loadFile } from "./slim.js";

export * from "./slim.js";

/** @import { LmkError } from "./lmk.js" */

/** @type {typeof import("./lmk.js").load} */
export async function load(source) {
  const bundled = BUNDLED.find(({ name }) => name === source);
  if (!bundled) {
    if (typeof source !== "string" || /[./\\]/.test(source)) return loadFile(source);
    const choices = `; the bundled models are ${BUNDLED.map(({ name }) => name).join(", ")}`;
    return loadFile(source).catch((error) => reword(error, error.message + choices));
  }
  const { name, researchOnly } = bundled;
  const url = inPackage(bundled.url);
  const cure = `bundlers leave out a model that is for research only; load the URL of lmk/${name}.safetensors`;
  // A dev server would serve it, and the fault would show only once the site is published.
  if (researchOnly && !IN_NODE && url.includes("/node_modules/")) throw failure("LMK_UNREADABLE", `${name}: ${cure}`);
  return loadFile(url).catch((error) => {
    const isLeftOut = researchOnly && !IN_NODE && /answered (404|with a web page)/.test(error.message);
    return reword(error, isLeftOut ? `${name}: ${cure}` : error.message.replace(`${url}: `, `${name}: `));
  });
}

/** @type {(cause: LmkError, message: string) => never} */
function reword(cause, message) {
  throw failure(cause.code, message, { cause });
}
