// Starts the page, and keeps it in step with the server.

import "./slips.js";
import "./export-dialog.js";
import "./import-dialog.js";
import "./landmark-list.js";
import "./model-panel.js";
import "./question-panel.js";
import { pause } from "./api.js";
import { $, counted, tell } from "./dom.js";
import { catchUp, editor, reveal } from "./editor.js";
import { openFrames } from "./frames-dialog.js";
import { backToImage } from "./keyboard.js";
import { openLandmarks } from "./landmarks-dialog.js";
import { flush, outbox } from "./outbox.js";
import { isDone, lookAtFolder, missing, project, refresh } from "./project.js";
import { listed, nextToDo, show } from "./queue.js";
import { redraw, rendered } from "./rendering.js";

const POLL = 700; // milliseconds

let told = new Set();

rendered(() => {
  const images = [...project.images.values()];
  const accepted = images.filter(isDone).length;
  const gone = missing().length;
  const lost = gone ? `, and ${gone.toLocaleString("en")} missing` : "";
  $("progress").textContent = `${accepted.toLocaleString("en")} of ${counted(images.length, "image")} accepted${lost}`;
  const [unsaved, fault] = [outbox.edits.length, outbox.fault ?? project.fault];
  const state = !unsaved ? "All saved" : fault ? `${counted(unsaved, "edit")} not saved` : "Saving…";
  $("saving").textContent = state;
  $("saving").classList.toggle("error", Boolean(unsaved && fault));
  const kept = unsaved ? " Keep this tab open: it saves your edits as soon as it can." : "";
  $("trouble").textContent = fault ? `${fault}.${kept}` : "";
});

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
$("brightness").oninput = $("contrast").oninput = () => redraw();
addEventListener("close", reveal, true); // so that a second Enter in a dialog does not accept what it covered

/** The image of the address, or the last one that was open, or the first to do. */
async function openFirst() {
  const wanted = [Number(location.hash.slice(1)), project.folder.focus].find((id) => project.images.has(id));
  await show(wanted ?? (nextToDo() ?? listed()[0]).id);
  if (!project.landmarks.length && !document.querySelector("dialog[open]")) openLandmarks();
  backToImage();
}

function tellNotes(lasting) {
  for (const note of [...project.folder.notes, ...project.notes]) {
    if (!told.has(note)) tell(note, lasting);
  }
  told = new Set([...project.folder.notes, ...project.notes]);
}

flush();
while (!project.folder) await lookAtFolder().catch((error) => tell(error.message) ?? pause(POLL));
document.title = `${project.folder.name} – lmk label`;
$("folder").textContent = project.folder.name;
await refresh();
tellNotes(project.folder.focus === null); // on a later visit they are no news
if (!project.images.size && project.folder.videos.length) openFrames();

for (;;) {
  if (editor.image === null && project.images.size) await openFirst();
  await pause(POLL);
  await refresh();
  tellNotes(true);
  await catchUp().catch(() => {}); // refresh reports a server that has gone
}
