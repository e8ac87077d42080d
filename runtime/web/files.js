// Getting a file's bytes, in a browser and in Node.

import { badArgument, failure } from "./errors.js";

export const IN_NODE = Boolean(/** @type {any} */ (globalThis).process?.versions?.node);
const PAGE = /^\s*<(!doctype html|html|head|body|script|meta|!--)/i;

/**
 * The name is no literal here, so bundlers do not look for it.
 * @param {string} name
 */
export function importInNode(name) {
  return import(/* webpackIgnore: true */ /* @vite-ignore */ name);
}

/**
 * Before version 8, Vite's dev server moves a package's code into its cache, and leaves the other files behind.
 * @param {URL} url of a file of this package
 */
export function inPackage(url) {
  return url.href.replace("/node_modules/.vite/deps/", "/node_modules/lmk/");
}

/**
 * @param {unknown} source
 * @returns {Promise<Uint8Array>}
 */
export async function readBytes(source) {
  // Bytes are copied before anything is awaited, so the caller may reuse the buffer at once.
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
  if (source instanceof ArrayBuffer) return new Uint8Array(source).slice();
  if (!(typeof source === "string" || source instanceof URL || source instanceof Blob)) {
    throw badArgument("load takes a bundled model's name, or a model file's URL, bytes, File or, in Node, path");
  }
  try {
    if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
    return await readFrom(String(source));
  } catch (cause) {
    const reason = /** @type {Error} */ (cause).message;
    throw failure("LMK_UNREADABLE", `${nameOf(source)}: cannot read it (${reason})`, { cause });
  }
}

/**
 * For messages.
 * @param {unknown} source
 */
export function nameOf(source, otherwise = "the model") {
  if (typeof source === "string" || source instanceof URL) return String(source).replace(/^(data:).*/s, "$1…");
  return (source instanceof Blob && /** @type {File} */ (source).name) || otherwise;
}

/** @param {string} place */
async function readFrom(place) {
  if (IN_NODE && !/^(https?|data|blob):/i.test(place)) {
    const { readFile } = await importInNode("node:fs/promises");
    return readFile(/^file:/i.test(place) ? new URL(place) : place);
  }
  const response = await fetch(place);
  if (!response.ok) throw new Error(`the server answered ${response.status} for ${response.url}`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  // By its content, since some servers call every file of an unknown kind text/html.
  if (PAGE.test(new TextDecoder().decode(bytes.subarray(0, 1024)))) {
    const cure = "as many do for a file that they lack; check that the file is published there";
    throw new Error(`the server answered with a web page for ${response.url}, ${cure}`);
  }
  return bytes;
}
