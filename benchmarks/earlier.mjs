// The WebAssembly side of earlier.py. It prints each module's least CPU seconds for all the faces, one a call.

import { readFileSync } from "node:fs";

const GROUP = 10;
const { modules, model, faces, rounds } = JSON.parse(process.argv[2]);
const [pixels, content] = [readFileSync("pixels"), readFileSync(model)];

function callsOf(file) {
  const unused = new Proxy({}, { get: () => new Proxy({}, { get: () => () => 0 }) });
  const core = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(file)), unused).exports;
  core._initialize();
  const put = (array) => {
    const address = core.malloc(array.byteLength);
    new Uint8Array(core.memory.buffer, address).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return address;
  };
  const place = core.malloc(4);
  if (core.lmk_model_load(put(content), content.length, 0, place, 0)) throw new Error(`${file} refuses the model`);
  const [handle] = new Int32Array(core.memory.buffer, place, 1);
  const results = put(Int32Array.from([136, 4, 1, 68, 68, 68], (count) => core.malloc(4 * count)));
  let start = put(pixels);
  return faces.map(([width, height, ...corners]) => {
    const image = put(Int32Array.of(start, width, height, 0, 1, 4 * width, 4, 1));
    const box = put(Float32Array.from(corners));
    start += 4 * width * height;
    return () => {
      if (core.lmk_predict(handle, image, 1, 0, box, 0, 1, results, 0)) throw new Error(`${file} fails`);
    };
  });
}

const contenders = modules.map(callsOf);
const least = contenders.map(() => Array(Math.ceil(faces.length / GROUP)).fill(Infinity));
// The first rounds also give the engine time to optimise.
for (let turn = 0; turn < 3 * rounds * least[0].length; turn++) {
  const group = turn % least[0].length;
  contenders.forEach((calls, number) => {
    const used = process.cpuUsage();
    for (const call of calls.slice(group * GROUP, (group + 1) * GROUP)) call();
    const { user, system } = process.cpuUsage(used);
    least[number][group] = Math.min(least[number][group], (user + system) / 1e6);
  });
}
console.log(JSON.stringify(least.map((groups) => groups.reduce((a, b) => a + b))));
