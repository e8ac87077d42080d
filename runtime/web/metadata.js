// The part of a model file's metadata that programs see. The core reads the rest.

import { failure } from "./errors.js";

/** @import { Scheme } from "./lmk.js" */

const TEXT_OR_NON_FINITE = /("(?:[^"\\]|\\.)*")|NaN|-?Infinity/g; // Python writes such numbers, and JSON has none

/**
 * @param {string} text
 * @param {number} landmarks
 * @returns {{ scheme: Scheme, terms: string | null }}
 */
export function parseMetadata(text, landmarks) {
  /** @param {number} index */
  const isLandmark = (index) => Number.isInteger(index) && index >= 0 && index < landmarks;
  try {
    const { scheme, terms } = JSON.parse(text.replace(TEXT_OR_NON_FINITE, (_, quoted) => quoted ?? "null"));
    /** @type {{ names: unknown[], mirror_pairs?: number[][], outlines?: number[][] }} */
    const { names, mirror_pairs: mirrorPairs = [], outlines = [] } = scheme;
    if (names.length !== landmarks || ![...mirrorPairs, ...outlines].every((group) => group.every(isLandmark))) {
      throw new RangeError(`the scheme does not fit ${landmarks} landmarks`);
    }
    /** @type {[unknown, number[], number | null, number | null][]} The core has checked their indices. */
    const listed = scheme.curves ?? [];
    const curves = listed.map(([name, points, start, end]) => ({ name: String(name), points, start, end }));
    const known = { names: names.map(String), mirrorPairs, outlines, curves };
    return { scheme: known, terms: terms == null ? null : String(terms) };
  } catch (cause) {
    throw failure("LMK_DAMAGED", "its scheme is unsound", { cause });
  }
}
