// Finds calls by name, and the samples that they cover.

import { ROOT } from "./tree.js";

/** @import { Label } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Matches
 * @property {boolean[]} labels Whether each label matches.
 * @property {Float64Array} samples For each call, its samples that have a match at or below it.
 * @property {Float64Array} weight The weight of those samples.
 */

/**
 * Throws a SyntaxError for a bad regular expression.
 * @param {Label[]} labels
 * @param {string} query
 * @param {boolean} isRegex
 */
export function matchLabels(labels, query, isRegex) {
  const pattern = new RegExp(isRegex ? query : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  // The root is no frame: a search for "al" should find malloc, not every sample.
  return labels.map(({ name, kind }) => kind !== "all" && pattern.test(name));
}

/**
 * @param {Tree} tree
 * @param {boolean[]} labels
 * @returns {Matches}
 */
export function findMatches(tree, labels) {
  const samples = new Float64Array(tree.label.length);
  const weight = new Float64Array(tree.label.length);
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
 * The matching calls that lie within no other, the widest first.
 * @param {Tree} tree
 * @param {Matches} matches
 */
export function listMatches(tree, matches) {
  const calls = [];
  for (let call = ROOT; call < tree.label.length;) {
    const isMatch = matches.labels[tree.label[call]];
    if (isMatch && tree.total[call]) calls.push(call);
    call += isMatch || !matches.samples[call] ? tree.size[call] : 1;
  }
  return calls.sort((a, b) => tree.total[b] - tree.total[a]);
}
