// What is particular to JavaScript. test_module.py runs this, with the folders and the picture that it needs.

import assert from "node:assert/strict";
import { cpSync, readFileSync, renameSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const { DIST, OWN_MODELS } = process.env;
const { load } = await import(pathToFileURL(join(DIST, "lmk.js")));

const FILE = join(DIST, "face68-fast.safetensors");
const BYTES = readFileSync(FILE);
const IMAGE = { data: new Uint8ClampedArray(readFileSync("portrait.raw")), width: 256, height: 300 };
const BOX = [82, 55, 180, 160];
const model = await load(FILE);
const expected = model.predict(IMAGE);

const own = (name) => join(OWN_MODELS, `${name}.safetensors`);
const badArgument = (message) => ({ code: "LMK_BAD_ARGUMENT", message });

/** A new model, and a weak reference to its WebAssembly memory. */
async function watched(context) {
  const instantiate = context.mock.method(WebAssembly, "instantiate");
  const loaded = await load(BYTES);
  const { memory } = (await instantiate.mock.calls[0].result).exports;
  instantiate.mock.resetCalls();
  instantiate.mock.restore();
  return [loaded, new WeakRef(memory)];
}

/** Finalizers run in the order of their collections, so those of the first round have run once the second's has. */
async function collectGarbage() {
  for (let round = 0; round < 2; round++) {
    const watch = { done: false, registry: new FinalizationRegistry(() => (watch.done = true)) };
    watch.registry.register({}, null);
    await nextTurn();
    globalThis.gc();
    while (!watch.done) await nextTurn();
  }
}

test("every kind of source gives the same model", async () => {
  assert.equal(expected.length, 1);
  const padded = new Uint8Array([1, 2, 3, ...BYTES, 4]);
  const sources = ["face68-fast", relative(".", FILE), pathToFileURL(FILE), pathToFileURL(FILE).href, new Blob([BYTES])];
  sources.push(BYTES, padded.subarray(3, -1), padded.buffer.slice(3, -1), new DataView(padded.buffer, 3, BYTES.length));
  for (const source of sources) assert.deepEqual((await load(source)).predict(IMAGE), expected);
});

test("the caller may reuse the bytes while the model loads", async () => {
  const bytes = Buffer.from(BYTES);
  const loading = load(bytes);
  bytes.fill(0);
  assert.deepEqual((await loading).predict(IMAGE), expected);
});

test("any rotation finds a face upside down, with or without its box", () => {
  const pixels = new Uint32Array(IMAGE.data.slice().buffer).reverse();
  const turned = { ...IMAGE, data: new Uint8ClampedArray(pixels.buffer) };
  const rotation = "any";
  const [found] = model.predict(turned, { rotation });
  const [given] = model.predict(turned, { rotation, boxes: found.box });
  for (const { points } of [found, given, ...model.tracker({ rotation }).update(turned)]) {
    const [x, y] = expected[0].points[30];
    assert.ok(Math.hypot(255 - x - points[30][0], 299 - y - points[30][1]) < 2);
  }
  assert.throws(() => model.predict(turned, { rotation: 90 }), badArgument(/rotation is 90/));
});

test("the scheme and the terms", async () => {
  assert.equal(model.scheme.names[36], "left_eye_0");
  assert.deepEqual(model.scheme.mirrorPairs[0], [0, 16]);
  assert.deepEqual(model.scheme.outlines[1], [17, 18, 19, 20, 21]);
  assert.match(model.terms, /research only/);
  assert.deepEqual((await load(own("odd-text"))).scheme.names, ["<b>Flügel</b>", "=1+1", 'a "NaN", or\\']);
});

test("a model that cannot be used is refused in one line that names it", async () => {
  const flipped = Buffer.from(BYTES);
  flipped[flipped.length - 9] ^= 1;
  const cases = [
    [new Uint8Array(), "LMK_DAMAGED"],
    [BYTES.subarray(0, BYTES.length / 2), "LMK_DAMAGED"],
    [flipped, "LMK_DAMAGED"],
    [join(DIST, "index.html"), "LMK_DAMAGED"],
    [own("bad-outline"), "LMK_DAMAGED"],
    [own("newer"), "LMK_NEWER_VERSION"],
    [own("v1-pruning"), "LMK_UNSUPPORTED"],
    [own("v1-hybrid"), "LMK_UNSUPPORTED"],
    [own("absent"), "LMK_UNREADABLE"],
    [OWN_MODELS, "LMK_UNREADABLE"],
  ];
  for (const [source, code] of cases) {
    const error = await load(source).then(assert.fail, (thrown) => thrown);
    assert.ok(error instanceof Error);
    assert.equal(error.code, code, error.message);
    assert.ok(error.message.startsWith(typeof source === "string" ? source : "the model"), error.message);
    assert.ok(!error.message.includes("\n"));
  }
  for (const source of [undefined, null, 7, {}]) await assert.rejects(load(source), badArgument(/URL/));
  assert.deepEqual(model.predict(IMAGE), expected);
  assert.deepEqual((await load(BYTES)).predict(IMAGE), expected);
});

test("without sharp, Node says how to get it", async () => {
  await assert.rejects(model.predict(new Blob([BYTES])), { code: "LMK_UNSUPPORTED", message: /npm install sharp/ });
});

test("a failure to fetch the core is not remembered", async () => {
  cpSync(DIST, "copy", { recursive: true });
  const copy = await import(pathToFileURL(resolve("copy/lmk.js")));
  renameSync("copy/lmk.wasm", "copy/aside");
  await assert.rejects(copy.load(BYTES), { code: "LMK_UNREADABLE", message: /lmk\.wasm/ });
  renameSync("copy/aside", "copy/lmk.wasm");
  assert.deepEqual((await copy.load(BYTES)).predict(IMAGE), expected);
});

test("bad arguments name their cause, and change nothing", () => {
  const tracker = model.tracker();
  tracker.update(IMAGE, { time: 1 });
  const { points } = expected[0];
  const cases = [
    [() => model.predict(), /data, width, height/],
    [() => model.predict("photo.jpg"), /data, width, height/],
    [() => model.predict({ ...IMAGE, data: new Float32Array(IMAGE.data) }), /bytes/],
    [() => model.predict({ ...IMAGE, width: 255 }), /307200 bytes.*306000/],
    [() => model.predict({ ...IMAGE, width: "256" }), /"256" × 300/],
    [() => model.predict({ ...IMAGE, width: -256, height: -300 }), /from 1/],
    [() => model.predict({ data: new Uint8Array(), width: 0, height: 0 }), /from 1/],
    [() => model.predict({ ...IMAGE, width: 512, channels: 2 }), /channels is 2/],
    [() => model.predict(IMAGE, [BOX]), /boxes: …/],
    [() => model.predict(IMAGE, { min_size: 40 }), /min_size.*minSize/],
    [() => model.predict(IMAGE, { minSize: 3 }), /12 pixels/],
    [() => model.predict(IMAGE, { threshold: NaN }), /threshold is NaN/],
    [() => model.predict(IMAGE, { maxCount: 1.5 }), /maxCount/],
    [() => model.predict(IMAGE, { boxes: [BOX, [1, 2, 3]] }), /entry 1/],
    [() => model.predict(IMAGE, { boxes: [BOX.map(String)] }), /entry 0/],
    [() => model.predict(IMAGE, { boxes: { x: 1, y: 2, width: 3, height: 4 } }), /x0, y0, x1, y1/],
    [() => model.predict(IMAGE, { boxes: [BOX, [9, 9, 1, 20]] }), /box 1/],
    [() => model.predict(IMAGE, { boxes: [0, 0, NaN, 9] }), /box 0/],
    [() => model.predict(IMAGE, { boxes: [0, 0, 1e39, 9] }), /box 0/],
    [() => model.tracker({ smoothing: -1 }), /smoothing/],
    [() => tracker.update(IMAGE, { time: Infinity }), /time/],
    [() => tracker.update(IMAGE, { time: 0.5 }), /./],
    [() => model.align(IMAGE, [points]), /one instance/],
    [() => model.align(IMAGE, points.slice(1)), /./],
    [() => model.align(IMAGE, Array(68).fill([1, 1])), /./],
    [() => model.align(IMAGE, points, { size: 5000 }), /4096/],
    [() => model.align(IMAGE, points, { template: "other" }), /arcface/],
    [() => model.headPose([points]), /one face/],
    [() => model.headPose([]), /68 points, not 0/],
    [() => model.eyeOpenness(points.slice(1)), /68 points, not 67/],
    [() => model.fivePoints(points.slice(1)), /68, 9 or 5 points, not 67/],
  ];
  for (const [call, message] of cases) assert.throws(call, badArgument(message), String(call));
  assert.deepEqual(model.predict(IMAGE), expected);
  assert.equal(tracker.update(IMAGE, { time: 1.1 })[0].id, 0);
});

test("edge cases that are no errors", () => {
  assert.deepEqual(model.predict(IMAGE, { boxes: [] }), []);
  assert.deepEqual(model.predict(IMAGE, { boxes: null, minSize: undefined }), expected);
  assert.deepEqual(model.predict(IMAGE, { boxes: new Int32Array(BOX) }), model.predict(IMAGE, { boxes: [BOX] }));
  assert.deepEqual(model.predict({ data: new Uint8Array(4), width: 1, height: 1 }), []);
  assert.ok(model.predict(IMAGE, { boxes: [1e6, 1e6, 2e6, 2e6] })[0].score < 0.5);
});

test("a model with no locator asks for boxes", async () => {
  const linear = await load(own("v1-linear"));
  assert.ok(linear.needsBoxes && !model.needsBoxes);
  assert.throws(() => linear.predict(IMAGE), badArgument(/boxes/));
  assert.throws(() => linear.tracker().update(IMAGE), badArgument(/boxes/));
  assert.ok(Number.isNaN(linear.predict(IMAGE, { boxes: BOX })[0].score));
});

test("trackers are independent, and start anew after a reset", () => {
  const [one, other] = [model.tracker(), model.tracker()];
  one.update(IMAGE);
  assert.deepEqual(one.update(IMAGE, { boxes: [] }), []);
  for (let frame = 0; frame < 20; frame++) one.update(IMAGE, { boxes: [] }); // longer than an id waits
  assert.deepEqual([one.update(IMAGE)[0].id, other.update(IMAGE)[0].id], [1, 0]);
  one.reset();
  assert.equal(one.update(IMAGE)[0].id, 0);
});

test("memory does not grow with frames, failures or trackers", async (context) => {
  const [fresh, memory] = await watched(context);
  const tracker = fresh.tracker();
  const speck = { data: new Uint8Array(4), width: 1, height: 1 };
  async function work(rounds) {
    for (let round = 0; round < rounds; round++) {
      const [face] = round % 4 ? fresh.predict(IMAGE, { boxes: BOX }) : fresh.predict(IMAGE);
      tracker.update(IMAGE);
      fresh.align(IMAGE, face.points, { size: 16 });
      assert.throws(() => fresh.align(IMAGE, []));
      for (let call = 0; call < 100; call++) fresh.predict(speck);
      for (const last of [(each) => each.free(), () => {}]) {
        const another = fresh.tracker();
        another.update(IMAGE, { boxes: BOX });
        last(another);
      }
      if (round % 10 === 9) await collectGarbage();
    }
    return memory.deref().buffer.byteLength;
  }
  const settled = await work(20);
  assert.equal(await work(80), settled);
});

test("freeing gives the memory back, and later use is an error", async (context) => {
  const [fresh, memory] = await watched(context);
  const [tracker, freed] = [fresh.tracker(), fresh.tracker()];
  freed.free();
  freed.free();
  assert.throws(() => freed.update(IMAGE), badArgument(/tracker has been freed/));
  await collectGarbage();
  assert.ok(memory.deref());

  fresh.free();
  fresh.free();
  await collectGarbage();
  assert.equal(memory.deref(), undefined);
  for (const call of [() => fresh.predict(IMAGE), () => fresh.tracker(), () => tracker.update(IMAGE)]) {
    assert.throws(call, badArgument(/model has been freed/));
  }
  tracker.free();
  assert.deepEqual(model.predict(IMAGE), expected);
});
