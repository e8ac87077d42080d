// What the server cannot decide about the open image, such as whether its labels still fit once its file has changed.

import { request } from "./api.js";
import { confirmed } from "./confirmation.js";
import { $, counted, tell } from "./dom.js";
import { canView, editor, hasSeen, open } from "./editor.js";
import { forget } from "./history.js";
import { refresh } from "./project.js";
import { rendered } from "./rendering.js";

async function answer(take) {
  const { image, question } = editor;
  const [all, words] = [$("all-alike").checked, take ? question.take : question.leave];
  const warning = `Answer “${words}” for ${counted(question.alike, "image")}? It cannot be undone.`;
  if (all && !(await confirmed(warning, words))) return;
  try {
    await request(`images/${image}/answer`, { take, all });
  } catch (error) {
    return tell(error.message);
  }
  forget();
  await refresh();
  if (editor.image === image) await open(image);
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
