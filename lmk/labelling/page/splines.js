// Smooth lines through points, and points evenly along them.

import { distance } from "./dom.js";

const STEPS = 12; // from one knot to the next

/** The sum of `[weight, point]` pairs. */
const mix = (...terms) => [0, 1].map((axis) => terms.reduce((sum, [weight, xy]) => sum + weight * xy[axis], 0));

/** Many points on a cubic spline. At each knot it leans as the parabola through that and its neighbours does. */
export function spline(given) {
  const knots = given.filter((knot, at) => !at || distance(knot, given[at - 1]) > 0);
  if (knots.length < 3) return knots;
  const lengths = knots.slice(1).map((knot, at) => distance(knot, knots[at]));
  const chords = lengths.map((length, at) => mix([1 / length, knots[at + 1]], [-1 / length, knots[at]]));
  const inner = chords.slice(1).map((chord, at) => {
    const share = lengths[at] / (lengths[at] + lengths[at + 1]);
    return mix([share, chord], [1 - share, chords[at]]);
  });
  const atEnd = (at) => mix([2, chords.at(at)], [-1, inner.at(at)]);
  const tangents = [atEnd(0), ...inner, atEnd(-1)];
  const between = (length, at) =>
    Array.from({ length: STEPS }, (_, step) => step / STEPS).map((t) =>
      mix(
        [(1 + 2 * t) * (1 - t) ** 2, knots[at]],
        [t * (1 - t) ** 2 * length, tangents[at]],
        [t * t * (3 - 2 * t), knots[at + 1]],
        [t * t * (t - 1) * length, tangents[at + 1]],
      ),
    );
  return [...lengths.flatMap(between), knots.at(-1)];
}

/** So many points at equal lengths along a line of two or more, from its first to its last. */
export function evenly(line, count) {
  const along = [0];
  line.slice(1).forEach((point, at) => along.push(along[at] + distance(point, line[at])));
  return Array.from({ length: count }, (_, step) => {
    const wanted = along.at(-1) * (step / Math.max(count - 1, 1));
    const to = along.findIndex((length, at) => at > 0 && length >= wanted);
    const share = (wanted - along[to - 1]) / (along[to] - along[to - 1]) || 0;
    return mix([1 - share, line[to - 1]], [share, line[to]]);
  });
}
