// What the server cannot decide about the open image, such as whether its labels still fit once its file has changed.

import { request } from "./api.js";
import { $, counted, tell } from "./dom.js";
import { canView, editor, hasSeen, open, reveal, withdraw } from "./editor.js";
import { record } from "./history.js";
import { allSaved } from "./outbox.js";
import { refresh } from "./project.js";
import { rendered } from "./rendering.js";

async function send(image, path, body) {
  await allSaved();
  await request(`images/${image}/${path}`, body);
  await refresh();
  await open(image);
}

function answer(take) {
  const [{ image }, all] = [editor, $("all-alike").checked];
  const step = { undo: () => send(image, "answer/undo", {}), redo: () => send(image, "answer", { take, all }) };
  withdraw();
  step.redo().then(
    () => record(step),
    (error) => tell(error.message) ?? reveal(),
  );
}

$("take").onclick = () => answer(true);
$("leave").onclick = () => answer(false);

rendered(() => {
  const { question, loading } = editor;
  $("question").hidden = !question;
  $("editing").hidden = Boolean(question);
  $("all-alike").checked &&= !loading && question?.alike > 1;
  if (!question) return;
  $("question-text").textContent = question.text;
  for (const id of ["take", "leave"]) $(id).textContent = question[id];
  $("take").disabled = $("leave").disabled = !(canView() && hasSeen());
  $("all-alike").parentElement.hidden = question.alike < 2;
  $("alike").textContent = counted(question.alike, "image");
});
