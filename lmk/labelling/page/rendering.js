// Each part of the page draws itself from the state, at most once for each frame of the screen.

const [parts, stale] = [[], new Set()];

/** Returns a function that redraws this part alone. */
export function rendered(draw) {
  parts.push(draw);
  return () => redraw([draw]);
}

export function redraw(some = parts) {
  if (!stale.size) requestAnimationFrame(drawStale);
  for (const draw of some) stale.add(draw);
}

function drawStale() {
  const due = [...stale];
  stale.clear();
  for (const draw of due) draw();
}
