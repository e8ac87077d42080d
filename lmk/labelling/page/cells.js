// An image's labels, as lmk/annotations/store/cells.py describes them. Nothing here changes its arguments.

export const cellKey = (instance, part) => `${instance}/${part}`;

export function instanceIds(cells) {
  const ids = Object.keys(cells)
    .filter((key) => key.includes("/"))
    .map((key) => parseInt(key));
  return [...new Set(ids)].sort((a, b) => a - b);
}

/** The cells whose key and value pass the test. */
export const cellsWhere = (cells, test) =>
  Object.fromEntries(Object.entries(cells).filter(([key, value]) => test(key, value)));

/** `[key, before, after]` for each cell that differs, with null for none. */
export function changesBetween(before, after) {
  return [...new Set([...Object.keys(before), ...Object.keys(after)])]
    .map((key) => [key, before[key] ?? null, after[key] ?? null])
    .filter(([, old, now]) => JSON.stringify(old) !== JSON.stringify(now));
}

export function applyChanges(cells, changes) {
  const changed = { ...cells, ...Object.fromEntries(changes.map(([key, , after]) => [key, after])) };
  return cellsWhere(changed, (_, value) => value !== null);
}

/** Of these landmarks' points, the one that most needs a look. */
export function leastSure(cells, instance, landmarks) {
  const points = landmarks.map((id) => cells[cellKey(instance, id)]);
  return points.find((point) => point?.doubtful) ?? points.find((point) => point?.model) ?? points.find(Boolean);
}

export function pointKind(point) {
  if (!point) return "unset";
  return point.doubtful ? "doubtful" : point.model ? "model" : "person";
}
