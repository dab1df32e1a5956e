// The source lines at which the samples of a call, or of a function, were.

import { nearestSites } from "./stacks.js";
import { ROOT, labelOf, tracesOf } from "./tree.js";

/** @import { Amounts } from "./profile.js" */
/** @import { Stacks } from "./stacks.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @param {Tree} tree
 * @param {number} call
 * @returns {[line: number, weight: number][]} The heaviest first.
 */
export function linesOf(tree, call) {
  if (!labelOf(tree, call).file) return [];
  const { sites, ends } = tree.stacks;
  const headings = labelOf(tree, ROOT + 1).kind === "event" ? 2 : 1;
  /** @type {Map<number, number>} */
  const weights = new Map();
  for (const trace of tracesOf(tree, call)) {
    const distance = tree.restOfTrace
      ? tree.depth[call] - headings
      : tree.depth[tree.callOfTrace[trace]] - tree.depth[call];
    let site = ends[trace];
    for (let step = 0; step < distance; step++) site = sites.parent[site];
    const line = sites.line[site];
    if (line) weights.set(line, (weights.get(line) ?? 0) + tree.amounts.weight[trace]);
  }
  return [...weights].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
}

/**
 * The weight of each line of a function. A line that a stack passes several times counts once.
 * @param {Stacks} stacks
 * @param {Amounts} amounts
 * @param {boolean[]} isChosen By label.
 */
export function scoreLines({ sites, ends }, { weight }, isChosen) {
  const calls = nearestSites(sites, isChosen);
  /** @type {Map<number, {self: number, total: number, lastTrace: number}>} */
  const scores = new Map();
  ends.forEach((end, trace) => {
    if (!weight[trace]) return;
    for (let site = calls[end]; site !== ROOT; site = calls[sites.parent[site]]) {
      const line = sites.line[site];
      const score = scores.get(line) ?? { self: 0, total: 0, lastTrace: -1 };
      if (site === end) score.self += weight[trace];
      if (score.lastTrace !== trace) score.total += weight[trace];
      score.lastTrace = trace;
      if (line) scores.set(line, score);
    }
  });
  return scores;
}
