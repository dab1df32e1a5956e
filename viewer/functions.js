// Each function's part of a tree.

import { isFunction } from "./profile.js";

/** @import { Label } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

/** @typedef {Record<"self" | "total" | "selfSamples", Float64Array>} Scores By function. */

/**
 * A function that is both inlined and called has two labels. It goes by the first.
 * @param {Label[]} labels
 * @returns {number[]} The function of each label, or -1 for a heading.
 */
export function functionsOf(labels) {
  /** @type {Map<string, number>} */
  const firsts = new Map();
  return labels.map((label, index) => {
    if (!isFunction(label)) return -1;
    const key = `${label.kind}\n${label.module}\n${label.file}\n${label.name}`;
    const first = firsts.get(key) ?? index;
    firsts.set(key, first);
    return first;
  });
}

/**
 * @param {Tree} tree Not a reversed one.
 * @param {number[]} functionOfLabel
 * @returns {Scores}
 */
export function scoreFunctions(tree, functionOfLabel) {
  const count = functionOfLabel.length;
  const [self, total, selfSamples] = [0, 1, 2].map(() => new Float64Array(count));
  // Where the function's outermost call ends, so that recursion counts once.
  const countedUntil = new Uint32Array(count);
  for (let call = 0; call < tree.label.length; call++) {
    const id = functionOfLabel[tree.label[call]];
    if (id < 0) continue;
    self[id] += tree.self[call];
    selfSamples[id] += tree.selfSamples[call];
    if (call < countedUntil[id]) continue;
    countedUntil[id] = call + tree.size[call];
    total[id] += tree.total[call];
  }
  return { self, total, selfSamples };
}
