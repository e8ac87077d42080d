// The list of images. Only the rows in sight exist, so that its length costs nothing.

import { $, element, figure, renderList, span } from "./dom.js";
import { editor } from "./editor.js";
import { validation } from "./project.js";
import { isUnderWay, listed, show } from "./queue.js";
import { rendered } from "./rendering.js";

const ROW = 26; // pixels, as in the style sheet
const NOTHING_FOUND = 1e6;
const FRAMES = /^lmk-labels\/frames\/.*\//;
const STILL = 1500; // milliseconds after the pointer has moved on the list, for which the model does not reorder it

let [scrolledTo, pointedAt, images] = [null, -Infinity, []];

export const shortName = (image) => image.name.replace(FRAMES, "");

/** Its class, and the word beside its name. */
function stateOf(image) {
  if (image.position === null) return ["fault", "missing"];
  if (image.fault && image.status !== "skipped") return ["fault", "unreadable"];
  if (image.finished || isUnderWay(image)) return [image.status, image.status === "accepted" ? "" : image.status];
  if (image.doubt === null) return [image.status, ""];
  if (image.doubt >= NOTHING_FOUND) return ["doubtful", "not found"];
  return ["model", validation() ? `±${figure(100 * image.doubt, 2)}%` : ""];
}

function row({ id, name, title, top, isOpen, state: [className, word] }) {
  const item = element(
    "li",
    { className, title, onclick: () => show(id) },
    span("mark"),
    span("name", element("bdi", {}, name)),
    span("state", word),
  );
  item.style.top = `${top}px`;
  item.setAttribute("aria-current", isOpen);
  return item;
}

const redrawList = rendered(() => {
  const list = $("image-list");
  if (scrolledTo !== editor.image || performance.now() - pointedAt > STILL) images = listed();
  $("image-rows").style.height = `${images.length * ROW}px`;
  if (scrolledTo !== editor.image) {
    const top = images.findIndex((image) => image.id === editor.image) * ROW;
    if (top < list.scrollTop || top + 3 * ROW > list.scrollTop + list.clientHeight)
      list.scrollTop = top - list.clientHeight / 3;
    scrolledTo = editor.image;
  }
  const first = Math.floor(list.scrollTop / ROW);
  const items = images.slice(first, first + Math.ceil(list.clientHeight / ROW) + 1).map((image, at) => ({
    id: image.id,
    name: shortName(image),
    title: image.name,
    top: (first + at) * ROW,
    isOpen: image.id === editor.image,
    state: stateOf(image),
  }));
  renderList($("image-rows"), items, row);
});

$("image-list").onscroll = redrawList;
$("image-list").onpointermove = () => (pointedAt = performance.now());
$("order").value = localStorage.getItem("order") ?? "doubt";
$("order").oninput =
  $("filter").oninput =
  $("search").oninput =
    () => {
      localStorage.setItem("order", $("order").value);
      scrolledTo = null;
      redrawList();
    };
$("search").onkeydown = ({ key }) => {
  const found = key === "Enter" && listed().find((image) => image.id !== editor.image);
  if (!found) return;
  show(found.id);
  $("canvas").focus();
};
