// Writing the labels to a file.

import { request } from "./api.js";
import { $, counted, element, onSubmit } from "./dom.js";
import { allSaved } from "./outbox.js";
import { project } from "./project.js";

function report(result, notes = [], leftOut = []) {
  $("export-result").textContent = result;
  $("export-notes").replaceChildren(...notes.map((note) => element("li", {}, note)));
  $("left-out").hidden = !leftOut.length;
  $("left-out-count").textContent = counted(leftOut.length, "image");
  $("left-out-list").textContent = leftOut.map(({ name, reason }) => `${name}: ${reason}`).join("\n");
}

$("open-export").onclick = () => {
  report("");
  $("export-folder").textContent = project.folder.exportFolder;
  $("export-dialog").showModal();
};

onSubmit($("export-name").form, async () => {
  const withModel = $("with-model").checked;
  report("Writing…");
  try {
    await allSaved();
    const { waiting } = project.learning;
    const { path, summary, notes, leftOut } = await request("export", {
      format: $("export-format").value,
      name: $("export-name").value,
      withModel,
    });
    const behind =
      withModel && waiting ? [`the newest model had still to place the points of ${counted(waiting, "image")}`] : [];
    report(`Wrote ${summary} to ${path}`, [...notes, ...behind], leftOut);
  } catch (error) {
    report("");
    throw error;
  }
  return false;
});
