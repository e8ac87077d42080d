// 16-bit PNG. A browser keeps only the upper 8 bits, which leaves 4 of a radiograph's 12.

import { requireSmall, stretched } from "./pixels.js";

/** @import { Chunk } from "./containers.js" */

/** @type {Record<number, number>} */
const CHANNELS = { 0: 1, 2: 3, 4: 2, 6: 4 }; // by colour type
// Each pass's first x and y, and its steps.
const PLAIN = [[0, 0, 1, 1]];
const INTERLACED = [[0, 0, 8, 8], [4, 0, 8, 8], [0, 4, 4, 8], [2, 0, 4, 4], [0, 2, 2, 4], [1, 0, 2, 2], [0, 1, 1, 2]];

/** @param {Chunk[]} chunks */
export async function decodeDeepPng(chunks) {
  const header = new DataView(chunks[0].content.slice().buffer);
  const [width, height, channels] = [header.getUint32(0), header.getUint32(4), CHANNELS[header.getUint8(9)]];
  if (!width || !height || !channels) throw new Error("the header is unsound");
  requireSmall(width, height);
  const read = inflating(chunks.filter(({ name }) => name === "IDAT").map(({ content }) => content));
  const key = chunks.find(({ name }) => name === "tRNS")?.content; // the one colour that is transparent
  const stride = channels + (key ? 1 : 0);
  const samples = new Uint16Array(width * height * stride);
  for (const [left, top, across, down] of header.getUint8(12) ? INTERLACED : PLAIN) {
    const length = 2 * channels * Math.ceil((width - left) / across);
    let above = new Uint8Array(length);
    for (let y = top; y < height && left < width; y += down) {
      const row = (above = unfiltered(await read(1 + length), above, 2 * channels));
      for (let x = left, from = 0; x < width; x += across) {
        const to = (y * width + x) * stride;
        if (key) samples[to + channels] = Number(key.some((byte, at) => byte !== row[from + at]));
        for (let k = 0; k < channels; k++, from += 2) samples[to + k] = (row[from] << 8) | row[from + 1];
      }
    }
  }
  return stretched(samples, width, height);
}

/**
 * A function that gives the next so many bytes, so that no more is unpacked than the picture holds.
 * @param {BlobPart[]} packed
 */
function inflating(packed) {
  const reader = new Blob(packed).stream().pipeThrough(new DecompressionStream("deflate")).getReader();
  let spare = new Uint8Array();
  return async (/** @type {number} */ length) => {
    const bytes = new Uint8Array(length);
    for (let filled = 0; filled < length; ) {
      if (!spare.length) {
        const { done, value } = await reader.read();
        if (done) throw new Error("the pixels end early");
        spare = value;
      }
      const part = spare.subarray(0, length - filled);
      bytes.set(part, filled);
      filled += part.length;
      spare = spare.subarray(part.length);
    }
    return bytes;
  };
}

/**
 * @param {Uint8Array<ArrayBuffer>} line the filter's number, and then each byte's difference from that filter's guess
 * @param {Uint8Array} above
 * @param {number} step the bytes of a pixel
 */
function unfiltered(line, above, step) {
  const [filter, row] = [line[0], line.subarray(1)];
  if (filter > 4) throw new Error("a row is damaged");
  for (let at = 0; filter && at < row.length; at++) {
    const a = at < step ? 0 : row[at - step];
    const b = above[at];
    const c = at < step ? 0 : above[at - step];
    row[at] += filter === 1 ? a : filter === 2 ? b : filter === 3 ? (a + b) >> 1 : paeth(a, b, c);
  }
  return row;
}

/** @type {(left: number, above: number, corner: number) => number} */
function paeth(a, b, c) {
  const toA = Math.abs(b - c);
  const toB = Math.abs(a - c);
  const toC = Math.abs(a + b - 2 * c);
  return toA <= toB && toA <= toC ? a : toB <= toC ? b : c;
}
