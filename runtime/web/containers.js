// The chunks of PNG and WebP files. Browsers differ in whether they heed the EXIF there, so it is taken out and
// applied afterwards.

/** @typedef {{ name: string, start: number, end: number, content: Uint8Array<ArrayBuffer> }} Chunk */

const ORIENTATION = 0x0112; // EXIF's tag
const WEBP_FLAGS = 20; // their place in the file
const WEBP_HAS_EXIF = 8;

/**
 * @param {Uint8Array<ArrayBuffer>} bytes of any file, which this may change
 * @returns {{ rest: Blob, orientation: number, deepPng: Chunk[] | null }} `rest` is the file without that EXIF, and
 *   `deepPng` has the chunks of a 16-bit PNG
 */
export function readContainer(bytes) {
  const isPng = text(bytes, 1) === "PNG\r";
  const chunks = isPng || (text(bytes, 0) === "RIFF" && text(bytes, 8) === "WEBP") ? readChunks(bytes, isPng) : [];
  const exif = chunks.find(({ name }) => name === (isPng ? "eXIf" : "EXIF"));
  if (exif && !isPng) {
    bytes.set(new TextEncoder().encode("JUNK"), exif.start); // not cut out, since the file states its own length
    bytes[WEBP_FLAGS] &= ~WEBP_HAS_EXIF;
  }
  return {
    rest: new Blob(exif && isPng ? [bytes.subarray(0, exif.start), bytes.subarray(exif.end)] : [bytes]),
    orientation: exif ? orientationIn(exif.content) : 1,
    deepPng: isPng && chunks[0]?.content[8] === 16 ? chunks : null,
  };
}

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @param {boolean} isPng
 */
function readChunks(bytes, isPng) {
  const view = new DataView(bytes.buffer);
  /** @type {Chunk[]} */
  const chunks = [];
  for (let start = isPng ? 8 : 12; start + 8 <= bytes.length; ) {
    const length = isPng ? view.getUint32(start) : view.getUint32(start + 4, true);
    const end = start + 8 + length + (isPng ? 4 : length % 2); // a checksum, or padding
    const name = text(bytes, isPng ? start + 4 : start);
    if (!/^[\w ]{4}$/.test(name)) break;
    chunks.push({ name, start, end, content: bytes.subarray(start + 8, start + 8 + length) });
    start = end;
  }
  return chunks;
}

/**
 * A code from 1 to 8. Viewers show a photo whose EXIF is broken as it is stored.
 * @param {Uint8Array} exif
 */
function orientationIn(exif) {
  const tiff = new DataView(exif.slice(text(exif, 0) === "Exif" ? 6 : 0).buffer);
  try {
    const little = tiff.getUint16(0) === 0x4949;
    const first = tiff.getUint32(4, little) + 2;
    for (let at = first; at < first + 12 * tiff.getUint16(first - 2, little); at += 12) {
      const code = tiff.getUint16(at + 8, little);
      if (tiff.getUint16(at, little) === ORIENTATION && code >= 1 && code <= 8) return code;
    }
  } catch {
    // It points past its own end.
  }
  return 1;
}

/**
 * @param {Uint8Array} bytes
 * @param {number} at
 */
function text(bytes, at) {
  return String.fromCharCode(...bytes.subarray(at, at + 4));
}
