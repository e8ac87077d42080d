// The open image's name, its specimens, and the state of each landmark.

import { instanceIds, leastSure, pointKind } from "./cells.js";
import { $, element, figure, renderList, span } from "./dom.js";
import { chooseInstance, chooseLandmark, editor, pointOf, shown } from "./editor.js";
import { shortName } from "./image-list.js";
import { curveOf, groupOf, listedIds, nameOf, project, unitName, validation } from "./project.js";
import { rendered } from "./rendering.js";
import { bringIntoView } from "./viewport.js";

let scrolledTo = null;

function wordFor(id, point, isTarget) {
  if (isTarget) return curveOf(id) ? "click to trace" : "click to place";
  if (point && !point.xy) return point.model ? "not visible?" : "not visible";
  if (point?.error !== undefined && validation()) return `±${figure(point.error, 2)} px`;
  return point?.doubtful ? "doubtful" : "";
}

function landmarkRow({ id, name, className, word, isChosen, title }, at) {
  const item = element(
    "li",
    { className, title },
    span("number", String(at + 1)),
    span("mark"),
    span("name", name),
    span("state", word),
  );
  item.setAttribute("aria-current", isChosen);
  item.onclick = () => {
    chooseLandmark(id);
    if (pointOf(id)?.xy) bringIntoView(pointOf(id).xy);
  };
  return item;
}

function instanceButton({ id, isChosen }, at) {
  const button = element("button", { onclick: () => chooseInstance(id), title: `Specimen ${at + 1}` }, String(at + 1));
  button.setAttribute("aria-pressed", isChosen);
  return button;
}

rendered(() => {
  const image = project.images.get(editor.image) ?? project.absent.get(editor.image);
  Object.assign($("image-name"), { textContent: image ? shortName(image) : "", title: image?.name ?? "" });

  const instances = [...new Set([...instanceIds(shown()), editor.instance])];
  renderList(
    $("instances"),
    instances.map((id) => ({ id, isChosen: id === editor.instance })),
    instanceButton,
  );

  const errors = new Map(Object.entries(validation()?.landmarks ?? {}));
  const items = listedIds().map((id) => {
    const [name, group] = [nameOf(id), groupOf(id)];
    const [point, isTarget] = [leastSure(shown(), editor.instance, group), group.includes(editor.target)];
    const title = errors.get(name)
      ? `${name}: expect an error of ${figure(errors.get(name))} ${unitName(validation().unit)}`
      : name;
    return {
      id,
      name,
      title,
      className: `${pointKind(point)}${isTarget ? " target" : ""}`,
      word: wordFor(id, point, isTarget),
      isChosen: group.includes(editor.landmark),
    };
  });
  renderList($("landmark-list"), items, landmarkRow);
  const [wanted] = groupOf(editor.target ?? editor.landmark);
  if (wanted !== scrolledTo) {
    $("landmark-list").children[items.findIndex(({ id }) => id === wanted)]?.scrollIntoView({ block: "nearest" });
  }
  scrolledTo = wanted;
});
