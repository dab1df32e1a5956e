// The source lines at which a call's samples were.

import { ROOT, labelOf } from "./tree.js";

/** @import { Tree } from "./tree.js" */

/**
 * How many frames lie between a call of a reversed tree and the innermost one.
 * @param {Tree} tree
 * @param {number} call
 */
function distanceFromLeaf(tree, call) {
  const hasEvents = labelOf(tree, ROOT + 1).kind === "event";
  return tree.depth[call] - (hasEvents ? 2 : 1);
}

/**
 * @param {Tree} tree
 * @param {number} call
 * @returns {[line: number, weight: number][]} The heaviest first.
 */
export function linesOf(tree, call) {
  if (!labelOf(tree, call).file) return [];
  const { sites, traces, depth } = tree;
  const fromLeaf = tree.isReversed ? distanceFromLeaf(tree, call) : undefined;
  /** @type {Map<number, number>} */
  const weights = new Map();
  for (let trace = 0; trace < traces.site.length; trace++) {
    let site = traces.site[trace];
    const end = tree.endOfSite[site];
    if (end < call || end >= call + tree.size[call] || !traces.weight[trace]) continue;
    for (let left = fromLeaf ?? depth[end] - depth[call]; left > 0; left--) {
      site = sites.parent[site];
    }
    const line = sites.line[site];
    if (line) weights.set(line, (weights.get(line) ?? 0) + traces.weight[trace]);
  }
  return [...weights].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
}
