// Finds calls by name or file, and the samples that they cover.

import { isFunction } from "./profile.js";
import { NOWHERE, nearestSites } from "./stacks.js";
import { ROOT, pathOf } from "./tree.js";

/** @import { Label } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Matches
 * @property {boolean[]} labels Whether each label matches.
 * @property {Float64Array} samples For each call, its samples that have a match at or below it.
 * @property {Float64Array} weight The weight of those samples.
 */

/** @typedef {{weight: number, path: () => number[]}} Stop A match to zoom to. */

const FILES_ONLY = "file:";

/**
 * A plain word is looked for only in names, or the name of a folder would match every sample.
 * @param {Label[]} labels
 * @param {string} query
 * @param {boolean} isRegex
 * @returns {boolean[] | undefined} Nothing for an empty query or a bad regular expression.
 */
export function matchLabels(labels, query, isRegex) {
  const wantsNames = !query.startsWith(FILES_ONLY);
  const text = wantsNames ? query : query.slice(FILES_ONLY.length);
  const source = isRegex ? text : text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const wantsFiles = !wantsNames || /\/|\\\./.test(source);
  if (!query) return undefined;
  let pattern;
  try {
    pattern = new RegExp(source, "i");
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
  const isWanted = (/** @type {string} */ path) => path !== "" && pattern.test(path);
  // A program's threads are usually named like it, and like its functions.
  return labels.map(
    (label) =>
      (isFunction(label) || label.kind === "incomplete") &&
      ((wantsNames && pattern.test(label.name)) ||
        (wantsFiles && (isWanted(label.file) || isWanted(label.module)))),
  );
}

/**
 * @param {Tree} tree
 * @param {boolean[]} labels
 * @returns {Matches}
 */
export function findMatches(tree, labels) {
  const samples = new Float64Array(tree.label.length);
  const weight = new Float64Array(tree.label.length);
  if (tree.restOfTrace) {
    const matches = nearestSites(tree.stacks.sites, labels);
    tree.restOfTrace.forEach((site, trace) => {
      if (site === NOWHERE || matches[site] === ROOT) return;
      samples[tree.callOfTrace[trace]] += tree.amounts.samples[trace];
      weight[tree.callOfTrace[trace]] += tree.amounts.weight[trace];
    });
  }
  for (let call = samples.length - 1; call > ROOT; call--) {
    // A match replaces the count from its callees, so that a sample counts once.
    if (labels[tree.label[call]]) {
      samples[call] = tree.totalSamples[call];
      weight[call] = tree.total[call];
    }
    weight[tree.parent[call]] += weight[call];
    samples[tree.parent[call]] += samples[call];
  }
  return { labels, samples, weight };
}

/**
 * The matching calls that lie within no other.
 * @param {Tree} tree Not a reversed one.
 * @param {boolean[]} labels
 * @returns {Stop[]}
 */
export function forwardStops(tree, labels) {
  const calls = [];
  for (let call = ROOT; call < tree.label.length;) {
    const isMatch = labels[tree.label[call]];
    if (isMatch && tree.total[call]) calls.push(call);
    call += isMatch ? tree.size[call] : 1;
  }
  return calls.map((call) => ({ weight: tree.total[call], path: () => pathOf(tree, call) }));
}
