// Taking the labels from a file, and taking that back.

import { request } from "./api.js";
import { confirmed } from "./confirmation.js";
import { $, onSubmit, tell } from "./dom.js";
import { editor, open } from "./editor.js";
import { forget } from "./history.js";
import { allSaved } from "./outbox.js";
import { lookAtFolder, project, refresh } from "./project.js";

const OPTIONS = Object.entries({ yUp: "y-up", predicted: "predicted", curves: "with-curves" }); // and their ticks

const shownName = (name) => (name === "." ? "The files beside the images" : name);

/** The one that is open comes first, wherever it lies. */
export const labelFiles = () => [...new Set([project.source?.name ?? [], project.folder?.labelFiles ?? []].flat())];

async function openImport() {
  await lookAtFolder().catch(() => {}); // the page says if the server has gone
  const { source } = project;
  $("label-file").replaceChildren(...labelFiles().map((name) => new Option(shownName(name), name)));
  for (const [option, id] of OPTIONS) $(id).checked = Boolean(source?.[option]);
  $("source").textContent = source ? `The labels are from: ${shownName(source.name)}` : "";
  if (!labelFiles().length) $("source").textContent = "There is no file of labels in the folder. Put one there first.";
  $("close-file").hidden = !source;
  $("import-dialog").showModal();
}

function chosenFile() {
  return { name: $("label-file").value, ...Object.fromEntries(OPTIONS.map(([key, id]) => [key, $(id).checked])) };
}

onSubmit($("import-form"), async (button) => {
  const takesBack = button === $("close-file");
  const question = "Remove the labels that came from the file? You can open it again, and your own edits stay.";
  if (takesBack && !(await confirmed(question, "Remove them"))) return false;
  await allSaved();
  const { notes } = await (takesBack ? request("import/undo", {}) : request("import", chosenFile()));
  forget();
  await refresh();
  for (const note of notes) if (!project.notes.some((known) => known.endsWith(note))) tell(note, true);
  if (editor.image !== null) await open(editor.image);
  if (project.landmarks.length) $("landmarks-dialog").close();
});

$("open-import").onclick = $("start-from-file").onclick = openImport;
