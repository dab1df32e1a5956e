// Watches the clock, 30 calls deep, and prints the ns that it has lost in each second.
const { writeSync } = require("node:fs");

const SHORTEST_GAP_MS = 0.003;

function watch() {
  let lost = 0;
  let last = performance.now();
  for (const end = last + 1000; last < end; ) {
    const now = performance.now();
    if (now - last > SHORTEST_GAP_MS) lost += now - last;
    last = now;
  }
  return lost * 1e6;
}

/** @type {(depth: number) => number} */
const descend = (depth) => (depth ? [depth - 1].map(descend)[0] : watch());

for (;;) writeSync(1, `${Math.round(descend(30))}\n`);
