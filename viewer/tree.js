// A shape with the selected samples on it, in typed arrays.

/** @import { Profile, Traces } from "./profile.js" */
/** @import { Shape } from "./shape.js" */

/**
 * @typedef {object} Amounts By call.
 * @property {Float64Array} self The weight of samples, which widths and shares go by.
 * @property {Float64Array} total
 * @property {Float64Array} start The weight to the left of the call.
 * @property {Float64Array} selfSamples Their number.
 * @property {Float64Array} totalSamples
 */

/** @typedef {{before: Tree, after: Tree}} Sides Two trees of one shape. */

/** @typedef {Shape & Amounts & Pick<Profile, "labels" | "sites" | "traces" | "languages" | "measure">} Tree */

export const ROOT = 0;

/**
 * @param {Uint32Array} parent
 * @param {Float64Array} self
 */
export function sumUpwards(parent, self) {
  const total = self.slice();
  for (let call = total.length - 1; call > ROOT; call--) total[parent[call]] += total[call];
  return total;
}

/**
 * @param {Uint32Array} parent
 * @param {Float64Array} total
 */
function startsOf(parent, total) {
  const start = new Float64Array(parent.length);
  const nextStart = new Float64Array(parent.length);
  for (let call = 1; call < parent.length; call++) {
    start[call] = nextStart[call] = nextStart[parent[call]];
    nextStart[parent[call]] += total[call];
  }
  return start;
}

/**
 * @param {Profile} profile
 * @param {Shape} shape
 * @param {Traces} traces
 * @returns {Tree}
 */
export function buildTree({ labels, sites, languages, measure }, shape, traces) {
  const self = new Float64Array(shape.parent.length);
  const selfSamples = new Float64Array(shape.parent.length);
  for (let trace = 0; trace < traces.site.length; trace++) {
    const call = shape.endOfSite[traces.site[trace]];
    self[call] += traces.weight[trace];
    selfSamples[call] += traces.samples[trace];
  }
  const total = sumUpwards(shape.parent, self);
  const totalSamples = sumUpwards(shape.parent, selfSamples);
  const start = startsOf(shape.parent, total);
  return {
    ...shape,
    labels,
    sites,
    traces,
    languages,
    measure,
    self,
    total,
    start,
    selfSamples,
    totalSamples,
  };
}

/**
 * @param {Tree} tree
 * @param {number} call
 */
export function labelOf(tree, call) {
  return tree.labels[tree.label[call]];
}

/**
 * The callee with the most weight, if any has some.
 * @param {Tree} tree
 * @param {number} call
 */
export function widestCallee({ size, total }, call) {
  let widest;
  for (let callee = call + 1; callee < call + size[call]; callee += size[callee]) {
    if (total[callee] > (widest ? total[widest] : 0)) widest = callee;
  }
  return widest;
}

/**
 * The last call, from `call` down, that all of its samples pass through.
 * @param {Tree} tree
 * @param {number} call
 */
export function endOfTrunk(tree, call) {
  for (;;) {
    const callee = widestCallee(tree, call);
    if (!callee || tree.totalSamples[callee] < tree.totalSamples[call]) return call;
    call = callee;
  }
}

/**
 * The call itself if it has samples, or else the nearest caller that has.
 * @param {Tree} tree
 * @param {number} call
 */
export function nearestWithSamples(tree, call) {
  while (call !== ROOT && !tree.total[call]) call = tree.parent[call];
  return call;
}

/**
 * How much a call's share of its profile grew, from -1 to 1.
 * @param {Sides} sides
 * @param {number} call
 */
export function growthOf({ before, after }, call) {
  return after.total[call] / after.total[ROOT] - before.total[call] / before.total[ROOT];
}
