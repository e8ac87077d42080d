// A double click counts as one click, and a held Enter as one press, on everything in the page. The second would land on
// whatever the first has brought there: the next image, the next landmark, another row, or what lay under a dialog.

import { distance } from "./dom.js";

const [DOUBLE_TIME, DOUBLE_REACH] = [400, 4]; // milliseconds, and screen pixels

let press = null;

const first = (type, listener) => addEventListener(type, listener, { capture: true });

// The browser counts a mouse's clicks as the system is set to, but not those of every pen or finger.
first("pointerdown", ({ clientX, clientY, timeStamp, target }) => {
  const position = [clientX, clientY];
  const isWanted = target === press?.target && target.matches("[data-repeats]");
  const follows = press !== null && !isWanted && distance(position, press.position) <= DOUBLE_REACH;
  press = { position, timeStamp, target, follows, isSecond: follows && timeStamp - press.timeStamp < DOUBLE_TIME };
});

first("click", (event) => {
  const byPointer = event.detail > 0;
  if (byPointer && press?.follows && (press.isSecond || event.detail > 1)) swallow(event);
});

first("keydown", (event) => {
  if (!event.repeat) press = null;
  else if (event.key === "Enter") swallow(event);
});

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}
