// Finds calls by name, and the samples that they cover.

import { ROOT } from "./tree.js";

/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Matches
 * @property {boolean[]} labels Whether each label matches.
 * @property {Float64Array} samples For each call, its samples that have a match at or below it.
 * @property {Float64Array} weight The weight of those samples.
 */

/**
 * Throws a SyntaxError for a bad regular expression.
 * @param {string} query
 * @param {boolean} isRegex
 */
export function compileQuery(query, isRegex) {
  return new RegExp(isRegex ? query : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
}

/**
 * @param {Tree} tree
 * @param {RegExp} pattern
 * @returns {Matches}
 */
export function findMatches(tree, pattern) {
  // The root is no frame: a search for "al" should find malloc, not every sample.
  const labels = tree.labels.map(({ name, kind }) => kind !== "all" && pattern.test(name));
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
