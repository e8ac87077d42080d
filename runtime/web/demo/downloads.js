// The points as files that lmk and other tools read: COCO keypoints, and a table.

/** @import { Instance, Scheme } from "../lmk.js" */
/**
 * The names are the photo's and the model's.
 * @typedef {{ name: string, model: string, width: number, height: number,
 *   scheme: Scheme, instances: Instance[] }} Findings
 */

const FORMULA = /^'*[=+\-@\t\r]/; // a spreadsheet would run a cell that starts so
const VISIBLE = 2; // a keypoint's third number in COCO
const EDGE = 0.5; // COCO's boxes count from the image's edge, and ours from the first pixel's centre

/** @param {Findings} findings */
export function downloadJson({ name, model, width, height, scheme, instances }) {
  const skeleton = scheme.outlines.flatMap((chain) => chain.slice(1).map((end, at) => [chain[at] + 1, end + 1]));
  const annotations = instances.map(({ box: [x0, y0, x1, y1], score, points, depths, ...estimates }, row) => ({
    id: row + 1,
    image_id: 1,
    category_id: 1,
    iscrowd: 0,
    model_placed: true,
    bbox: [x0 + EDGE, y0 + EDGE, x1 - x0, y1 - y0].map(rounded),
    area: rounded((x1 - x0) * (y1 - y0)),
    num_keypoints: points.filter(isKnown).length,
    keypoints: points.flatMap((point) => (isKnown(point) ? [...point.map(rounded), VISIBLE] : [0, 0, 0])),
    score: isKnown([score]) ? rounded(score) : 1, // pycocotools needs one
    ...(isKnown(estimates.expectedErrors) && { expected_errors: estimates.expectedErrors.map(rounded) }),
    ...(isKnown(estimates.visibility) && { visibility: estimates.visibility.map(rounded) }),
    ...(depths && isKnown(depths) && { depths: depths.map(rounded) }),
  }));
  const categories = [{ id: 1, name: "object", supercategory: "object", keypoints: scheme.names, skeleton }];
  const images = [{ id: 1, file_name: name, height, width }];
  const text = JSON.stringify({ info: { model }, licenses: [], categories, images, annotations });
  save(name, `${model}.json`, "application/json", text);
}

/** @param {Findings} findings */
export function downloadCsv({ name, model, scheme, instances }) {
  const names = scheme.names.map((each) => (FORMULA.test(each) ? `'${each}` : each));
  const image = /^[=+\-@\t\r ']/.test(name) ? `./${name}` : name; // still the same path
  const header = ["image", "score", "box_x0", "box_y0", "box_x1", "box_y1"];
  header.push(...names.flatMap((each) => [`${each}_x`, `${each}_y`]), ...names.map((each) => `${each}_error`));
  header.push(...names.map((each) => `${each}_visibility`));
  header.push(...(instances[0].depths ? names : []).map((each) => `${each}_depth`), "placed_by");
  const rows = instances.map(({ score, box, points, expectedErrors, visibility, depths }) => {
    const numbers = [score, ...box, ...points.flat(), ...expectedErrors, ...visibility, ...(depths ?? [])];
    return [image, ...numbers.map((value) => (Number.isFinite(value) ? String(rounded(value)) : "")), "model"];
  });
  save(name, `${model}.csv`, "text/csv", [header, ...rows].map((cells) => cells.map(quoted).join(",")).join("\n"));
}

/** @param {number[]} values */
function isKnown(values) {
  return values.every(Number.isFinite);
}

/** @param {number} value */
function rounded(value) {
  return Number(value.toFixed(3));
}

/** @param {string} cell */
function quoted(cell) {
  return /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/**
 * @param {string} image the name of the photo, which the file is named after
 * @param {string} suffix
 * @param {string} type
 * @param {string} text
 */
function save(image, suffix, type, text) {
  const href = URL.createObjectURL(new Blob([text, "\n"], { type }));
  Object.assign(document.createElement("a"), { href, download: `${image.replace(/\.[^.]*$/, "")}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // the browser may first ask where to save
}
