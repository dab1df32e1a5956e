// What has changed between two profiles: their amounts, or each one's shares of its own total.

import { formatAmountOfWeight, formatQuantity, formatShare, withSign } from "./format.js";

/** @import { Amounts } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

/** @typedef {{before: Tree, after: Tree, byShares: boolean}} Sides Two trees of one shape. */

/**
 * A weight of one side, in the terms that the sides are compared in.
 * @param {Sides} sides
 * @param {Tree} side
 * @param {number} weight
 */
export function compared({ byShares }, side, weight) {
  return byShares ? weight / side.whole : weight;
}

/**
 * Gives each trace its larger amount, so that one graph has both what is new and what has gone.
 * @param {Amounts} before
 * @param {Amounts} after
 * @param {boolean} byShares
 * @returns {Amounts}
 */
export function largerOf(before, after, byShares) {
  const [was, is] = [before, after].map(({ weight }) => weight.reduce((a, b) => a + b, 0));
  const scale = byShares ? is / was : 1;
  return {
    samples: after.samples.map((samples, trace) => Math.max(samples, before.samples[trace])),
    weight: after.weight.map((weight, trace) => Math.max(weight, before.weight[trace] * scale)),
  };
}

/**
 * From -1 for a call that has gone to 1 for a new one. A change is measured against the larger
 * side, so that colours keep their sense at any zoom.
 * @param {Sides} sides
 * @param {number} call
 */
export function growthOf(sides, call) {
  const [was, is] = [sides.before, sides.after].map((side) =>
    compared(sides, side, side.total[call]),
  );
  return (is - was) / Math.max(was, is);
}

/**
 * @param {Sides} sides
 * @param {number} value As `compared` gives it.
 */
export function formatCompared({ after, byShares }, value) {
  return byShares ? formatShare(value, 1) : formatQuantity(after, value);
}

/**
 * A change of shares is in percentage points.
 * @param {Sides} sides
 * @param {number} change Of values as `compared` gives them.
 */
export function formatChange({ after, byShares }, change) {
  const size = Math.abs(change);
  return withSign(change, byShares ? (100 * size).toFixed(2) : formatQuantity(after, size));
}

/**
 * @param {Sides} sides
 * @param {number} was A weight.
 * @param {number} is
 */
export function describeChange(sides, was, is) {
  const change = compared(sides, sides.after, is) - compared(sides, sides.before, was);
  const text = formatChange(sides, change) + (sides.byShares ? " points" : "");
  if (!was || !is) return `${text} (${is ? "new" : "gone"})`;
  if (sides.byShares) return text;
  return `${text} (${withSign(change, ((100 * Math.abs(change)) / was).toFixed(1))}%)`;
}

/**
 * @param {Sides} sides
 * @param {number} was A weight.
 * @param {number} is
 */
export function describeBoth({ before, after, byShares }, was, is) {
  const describe = (/** @type {Tree} */ side, /** @type {number} */ weight) =>
    byShares ? formatShare(weight, side.whole) : formatAmountOfWeight(side, weight);
  return `${describe(before, was)} before, ${describe(after, is)} after`;
}
