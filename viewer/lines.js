// The source lines at which a call's samples were.

import { ROOT, labelOf, sumUpwards } from "./tree.js";

/** @import { Tree } from "./tree.js" */

/** @typedef {(site: number, weight: number) => void} Visitor */

/** @type {WeakMap<Tree, Float64Array>} */
const totalsOfSites = new WeakMap();

/** @param {Tree} tree */
function weighSites({ sites, traces }) {
  const self = new Float64Array(sites.parent.length);
  traces.site.forEach((site, trace) => (self[site] += traces.weight[trace]));
  return sumUpwards(sites.parent, self);
}

/**
 * @param {Tree} tree
 * @param {number} call
 * @param {Visitor} visit
 */
function visitSites(tree, call, visit) {
  const totals = totalsOfSites.get(tree) ?? weighSites(tree);
  totalsOfSites.set(tree, totals);
  for (let site = 0; (site = tree.endOfSite.indexOf(call, site + 1)) > 0;) {
    visit(site, totals[site]);
  }
}

/**
 * A site can be in many calls of a reversed tree, so this starts from the stacks' ends.
 * @param {Tree} tree
 * @param {number} call
 * @param {Visitor} visit
 */
function visitReversedSites(tree, call, visit) {
  const { sites, traces } = tree;
  const hasEvents = labelOf(tree, ROOT + 1).kind === "event";
  const distance = tree.depth[call] - (hasEvents ? 2 : 1);
  traces.site.forEach((site, trace) => {
    const end = tree.endOfSite[site];
    if (end < call || end >= call + tree.size[call]) return;
    for (let step = 0; step < distance; step++) site = sites.parent[site];
    visit(site, traces.weight[trace]);
  });
}

/**
 * @param {Tree} tree
 * @param {number} call
 * @returns {[line: number, weight: number][]} The heaviest first.
 */
export function linesOf(tree, call) {
  if (!labelOf(tree, call).file) return [];
  /** @type {Map<number, number>} */
  const weights = new Map();
  (tree.isReversed ? visitReversedSites : visitSites)(tree, call, (site, weight) => {
    const line = tree.sites.line[site];
    if (line && weight) weights.set(line, (weights.get(line) ?? 0) + weight);
  });
  return [...weights].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
}
