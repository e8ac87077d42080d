// What the page knows of the whole folder. It asks for what has changed, by the model or in another tab, every second.

import { request } from "./api.js";
import { redraw } from "./rendering.js";

const FEWEST_HELD_OUT = 3;

export const project = {
  folder: null,
  images: new Map(), // a summary of each, by id
  absent: new Map(), // and of those that have left the folder
  revision: -1,
  landmarks: [], // [id, name]
  curves: [], // { name, points, start, end }, by the ids of those landmarks
  outlines: [],
  scale: null,
  unit: "mm",
  source: null, // the file that the labels came from
  notes: [],
  learning: null,
  frames: null,
  fault: null, // why the server does not answer
};

let last = Promise.resolve();

export async function lookAtFolder() {
  project.folder = await request("folder", {});
}

/** Each waits for the one before, so that an older answer never replaces a newer. */
export function refresh() {
  return (last = last.then(fetchChanges));
}

async function fetchChanges() {
  try {
    const { images, ...rest } = await request(`changes?since=${project.revision}`);
    for (const image of images) {
      const [from, to] = image.position === null ? [project.images, project.absent] : [project.absent, project.images];
      from.delete(image.id);
      to.set(image.id, image);
    }
    Object.assign(project, rest, { fault: null });
  } catch (error) {
    project.fault = error.message;
  }
  redraw();
}

/** The newest model's, unless so few specimens were held out that it, and the errors that it scales, would mislead. */
export function validation() {
  const found = project.learning?.rounds.at(-1)?.validation;
  return found?.count >= FEWEST_HELD_OUT && found.mean_error !== null ? found : null;
}

/** The accepted images that have left the folder, and whose place no other has taken. */
export function missing() {
  const gone = [...project.absent.values()].filter(isDone);
  const names = new Set(gone.length ? [...project.images.values()].map((image) => image.name) : []);
  return gone.filter((image) => !names.has(image.name));
}

/** Whether an export holds this image, while it is in the folder. */
export const isDone = (image) => image?.status === "accepted" && !image.fault;

export const landmarkIds = () => project.landmarks.map(([id]) => id);
export const curveOf = (landmark) => project.curves.find(({ points }) => points.includes(landmark));
export const chainOf = ({ start, points, end }) => [start, ...points, end].filter((id) => id !== null);

/** A curve's points go together, and its first stands for them. */
export const groupOf = (landmark) => curveOf(landmark)?.points ?? [landmark];
export const listedIds = () => landmarkIds().filter((id) => groupOf(id)[0] === id);
export const nameOf = (landmark) => curveOf(landmark)?.name ?? project.landmarks.find(([id]) => id === landmark)?.[1];

export const unitName = (unit = project.unit) => (["mm", "px"].includes(unit) ? unit : "units");
