// Taking frames from a video, or from the open image if that is a stack.

import { request } from "./api.js";
import { $, counted, onSubmit, tell } from "./dom.js";
import { editor } from "./editor.js";
import { project, refresh } from "./project.js";
import { rendered } from "./rendering.js";

let awaited = false;

function sources() {
  const stack = editor.frames > 1 && project.images.get(editor.image);
  return [...(stack ? [stack.name] : []), ...(project.folder?.videos ?? [])];
}

export function openFrames() {
  $("video").replaceChildren(...sources().map((name) => new Option(name, name)));
  $("frames-dialog").showModal();
}

onSubmit($("video").form, async () => {
  await request("frames", { name: $("video").value, count: $("frame-count").valueAsNumber });
  await refresh();
  awaited = true;
});

$("open-frames").onclick = openFrames;

rendered(() => {
  const { name, taken, running, error } = project.frames ?? {};
  Object.assign($("open-frames"), { hidden: !sources().length, disabled: Boolean(running) });
  $("open-frames").textContent = running ? `Taking frames: ${taken}` : "Take frames…";
  if (awaited && !running) tell(error ?? `Took ${counted(taken ?? 0, "new frame")} from ${name}.`, Boolean(error));
  awaited &&= running;
});
