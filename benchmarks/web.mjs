// The JavaScript side of web.py. It reads a task's name from each line, and answers with its seconds and its points.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [dist, name] = process.argv.slice(2);
const { load } = await import(pathToFileURL(join(dist, "lmk.js")));
const model = await load(join(dist, `${name}.safetensors`));

const { size, crowd, boxes } = JSON.parse(readFileSync("setup.json"));
const [width, height] = size;
const [photos, frames] = ["photos", "frames"].map((file) => {
  const [all, bytes] = [readFileSync(file), 4 * width * height];
  return boxes.map((_, row) => ({ data: all.subarray(row * bytes, (row + 1) * bytes), width, height }));
});

const crowds = [];
for (let row = 0; row < photos.length; row += crowd) {
  const some = photos.slice(row, row + crowd).map(({ data }) => data);
  crowds.push({ data: Buffer.concat(some), width, height: height * some.length });
}

const tasks = {
  "a face in a box": () => photos.map((photo, row) => model.predict(photo, { boxes: boxes[row] })),
  "photo to points": () => photos.map((photo) => model.predict(photo)),
  "ten photos as one": () => crowds.map((each) => model.predict(each, { minSize: 32 })),
  "aligned, with pose": () =>
    photos.map((photo, row) => {
      const [face] = model.predict(photo, { boxes: boxes[row] });
      model.align(photo, face.points);
      model.headPose(face.points);
      return face;
    }),
  "a tracked frame": () => {
    const tracker = model.tracker();
    return frames.map((frame) => tracker.update(frame));
  },
};

for await (const task of createInterface({ input: process.stdin })) {
  const [start, used] = [performance.now(), process.cpuUsage()];
  const found = tasks[task]();
  const [wall, { user, system }] = [(performance.now() - start) / 1e3, process.cpuUsage(used)];
  console.log(JSON.stringify({ wall, cpu: (user + system) / 1e6, points: found.flat().map(({ points }) => points) }));
}
