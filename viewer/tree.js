// A shape with the selected samples on it, in typed arrays.

/** @import { Amounts, Label, Profile } from "./profile.js" */
/** @import { Shape } from "./shape.js" */
/** @import { Stacks } from "./stacks.js" */

/**
 * @typedef {object} Sums By call.
 * @property {Float64Array} self The weight of samples, which widths and shares go by.
 * @property {Float64Array} total
 * @property {Float64Array} start The weight to the left of the call.
 * @property {Float64Array} selfSamples Their number.
 * @property {Float64Array} totalSamples
 */

/**
 * @typedef {object} Origin
 * @property {Stacks} stacks
 * @property {Amounts} amounts
 * @property {number} whole The weight that shares are of. The view may leave some of it out.
 */

/** @typedef {Shape & Sums & Origin & Pick<Profile, "labels" | "measure" | "waits">} Tree */

export const ROOT = 0;

/**
 * @param {Uint32Array} parent
 * @param {Float64Array} self
 */
function sumUpwards(parent, self) {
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
 * @param {Shape} shape
 * @param {Float64Array} amounts By trace.
 */
function sumByCall({ parent, callOfTrace }, amounts) {
  const self = new Float64Array(parent.length);
  for (let trace = 0; trace < callOfTrace.length; trace++) {
    if (callOfTrace[trace] >= ROOT) self[callOfTrace[trace]] += amounts[trace];
  }
  return [self, sumUpwards(parent, self)];
}

/**
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Shape} shape
 * @param {Amounts} amounts
 * @returns {Tree}
 */
export function buildTree({ labels, measure, waits }, stacks, shape, amounts) {
  const [self, total] = sumByCall(shape, amounts.weight);
  const [selfSamples, totalSamples] = sumByCall(shape, amounts.samples);
  const sums = { self, total, start: startsOf(shape.parent, total), selfSamples, totalSamples };
  const whole = amounts.weight.reduce((a, b) => a + b, 0);
  return { ...shape, ...sums, stacks, amounts, whole, labels, measure, waits };
}

/** @type {WeakMap<Tree, {name: string, total: Float64Array}[]>} */
const statesOfTrees = new WeakMap();

/**
 * The weight of each call in each state of running or waiting. Empty if all are in the same state.
 * @param {Tree} tree
 */
export function statesOf(tree) {
  const { waits, amounts } = tree;
  if (!waits || waits.present.length < 2) return [];
  const states =
    statesOfTrees.get(tree) ??
    waits.present.map((state) => {
      const weights = amounts.weight.map((weight, trace) =>
        waits.state[trace] === state ? weight : 0,
      );
      return { name: waits.names[state], total: sumByCall(tree, weights)[1] };
    });
  statesOfTrees.set(tree, states);
  return states;
}

/**
 * The selected traces that pass through a call.
 * @param {Tree} tree
 * @param {number} call
 */
export function tracesOf({ callOfTrace, size, amounts }, call) {
  const traces = [];
  for (let trace = 0; trace < callOfTrace.length; trace++) {
    const end = callOfTrace[trace];
    if (end >= call && end < call + size[call] && amounts.weight[trace]) traces.push(trace);
  }
  return traces;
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
 * The labels on the way from the root to a call.
 * @param {Tree} tree
 * @param {number} call
 */
export function pathOf({ label, parent }, call) {
  const path = [];
  for (; call !== ROOT; call = parent[call]) path.push(label[call]);
  return path.reverse();
}

/** @param {Label} label */
function canBeHidden({ kind, isInterpreter }) {
  return kind === "kernel" || isInterpreter;
}

/**
 * A callee with samples that has the label. Failing that, the widest such call behind frames that
 * can be hidden, as those may have been hidden when the path was taken.
 * @param {Tree} tree
 * @param {number} caller
 * @param {number} label
 */
function findCallee(tree, caller, label) {
  let widest;
  for (let call = caller + 1; call < caller + tree.size[caller];) {
    if (tree.label[call] === label && tree.total[call]) {
      if (tree.parent[call] === caller) return call;
      if (!widest || tree.total[call] > tree.total[widest]) widest = call;
    }
    call += canBeHidden(labelOf(tree, call)) ? 1 : tree.size[call];
  }
  return widest;
}

/**
 * The call that a path leads to, or the last on its way that has samples.
 * @param {Tree} tree
 * @param {number[]} path
 */
export function followPath(tree, path) {
  let call = ROOT;
  for (const label of path) {
    const callee = findCallee(tree, call, label);
    if (!callee) break;
    call = callee;
  }
  return call;
}
