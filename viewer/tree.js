// The call tree in typed arrays. Stacks can be thousands deep, so nothing here recurses.

/** @import { Label } from "./profile.js" */

/**
 * Calls in any order that has each caller before its callees.
 * @typedef {Pick<Tree, "parent" | "label" | "self" | "selfSamples">} Calls
 */

/**
 * Calls in preorder with siblings sorted by name, so that a subtree is a range of indexes.
 * @typedef {object} Tree
 * @property {Label[]} labels
 * @property {Uint32Array} label
 * @property {Uint32Array} parent
 * @property {Uint32Array} depth
 * @property {Uint32Array} size Calls in the subtree, its top included.
 * @property {Float64Array} self The weight of samples, which widths and shares go by.
 * @property {Float64Array} total
 * @property {Float64Array} start The weight to the left of the call.
 * @property {Float64Array} selfSamples Their number.
 * @property {Float64Array} totalSamples
 * @property {boolean} offCpu Weights are nanoseconds blocked, and are shown in place of samples.
 */

export const ROOT = 0;

/**
 * Indexes of calls in order of name. It is a counting sort, as labels are far fewer than calls.
 * @param {Label[]} labels
 * @param {Calls} calls
 */
function orderByName(labels, calls) {
  const names = labels.map((label) => label.name);
  const sorted = [...names.keys()].sort(
    (a, b) => Number(names[a] > names[b]) - Number(names[a] < names[b]),
  );
  const uses = new Uint32Array(labels.length);
  for (const label of calls.label) uses[label]++;

  const next = new Uint32Array(labels.length);
  let taken = 0;
  for (const label of sorted) {
    next[label] = taken;
    taken += uses[label];
  }
  const order = new Uint32Array(calls.label.length);
  for (let call = 0; call < order.length; call++) order[next[calls.label[call]]++] = call;
  return order;
}

/**
 * Where each call goes in preorder, and the size of its subtree.
 * @param {Label[]} labels
 * @param {Calls} calls
 */
function placeCalls(labels, calls) {
  const { parent } = calls;
  const size = new Uint32Array(parent.length).fill(1);
  for (let call = parent.length - 1; call > ROOT; call--) size[parent[call]] += size[call];

  // First relative to the caller, then absolute.
  const place = new Uint32Array(parent.length);
  const taken = new Uint32Array(parent.length).fill(1);
  for (const call of orderByName(labels, calls)) {
    if (call === ROOT) continue;
    place[call] = taken[parent[call]];
    taken[parent[call]] += size[call];
  }
  for (let call = 1; call < parent.length; call++) place[call] += place[parent[call]];
  return { place, size };
}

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
 * @param {Label[]} labels
 * @param {Calls} calls
 * @param {boolean} offCpu
 * @returns {Tree}
 */
export function buildTree(labels, calls, offCpu) {
  const count = calls.parent.length;
  const label = new Uint32Array(count);
  const parent = new Uint32Array(count);
  const size = new Uint32Array(count);
  const self = new Float64Array(count);
  const selfSamples = new Float64Array(count);
  const placed = placeCalls(labels, calls);
  for (let call = 0; call < count; call++) {
    const place = placed.place[call];
    label[place] = calls.label[call];
    parent[place] = placed.place[calls.parent[call]];
    size[place] = placed.size[call];
    self[place] = calls.self[call];
    selfSamples[place] = calls.selfSamples[call];
  }

  const total = sumUpwards(parent, self);
  const totalSamples = sumUpwards(parent, selfSamples);

  const depth = new Uint32Array(count);
  const start = new Float64Array(count);
  const nextStart = new Float64Array(count);
  for (let call = 1; call < count; call++) {
    depth[call] = depth[parent[call]] + 1;
    start[call] = nextStart[call] = nextStart[parent[call]];
    nextStart[parent[call]] += total[call];
  }
  return {
    labels,
    label,
    parent,
    depth,
    size,
    self,
    total,
    start,
    selfSamples,
    totalSamples,
    offCpu,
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
 * The last call, from `call` down, that all of its samples pass through.
 * @param {Tree} tree
 * @param {number} call
 */
export function endOfTrunk(tree, call) {
  while (tree.size[call] > 1 && tree.total[call + 1] === tree.total[call]) call++;
  return call;
}
