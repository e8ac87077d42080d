// A program as a user would write it in TypeScript. It is only compiled, never run.

import { BLENDSHAPES, decode, load, type Box, type LmkError, type Point } from "../../../runtime/web/lmk.js";

declare const image: ImageData;

const model = await load(new URL("face68.safetensors", import.meta.url));
const [face] = model.predict(image, { minSize: 40 });
const box: Box = face.box;
const points: Point[] = model.predict(image, { boxes: [box, new Float32Array(box)] })[0].points;
const { crop } = model.align(image, points, { size: 150, template: "dlib" });
new ImageData(crop.data, crop.width, crop.height);
model.tracker({ smoothing: 0 }).update(crop, { time: 0.5 })[0].id satisfies number;
const [yaw, pitch, roll] = model.headPose(points);
Math.max(yaw, pitch, roll, ...model.eyeOpenness(points));
model.align(image, model.fivePoints(points));
model.blendshapes(points, face.depths)[BLENDSHAPES.indexOf("jawOpen")] satisfies number;
points[model.faceTriangles()[0][2]] satisfies Point;
await load(new Uint8Array()).catch((error: LmkError) => error.code === "LMK_DAMAGED");
(await model.predict(new Image()))[0].visibility satisfies number[];
model.tracker().update(document.createElement("video"))[0].id satisfies number;
model.predict(await decode(new Blob())).length satisfies number;

// @ts-expect-error: a file has to be decoded first
model.predict(new Blob()).length;
// @ts-expect-error: only a tracker gives ids
face.id;
// @ts-expect-error: options are in camel case
model.predict(image, { min_size: 40 });
// @ts-expect-error: pixels are bytes
model.predict({ data: new Float32Array(4), width: 1, height: 1 });
