// Merges a profile's sites into calls. Filters do not change this.
// Stacks can be thousands deep, so nothing here recurses.

import { NOWHERE } from "./stacks.js";
import { ROOT } from "./tree.js";

/** @import { Label } from "./profile.js" */
/** @import { Stacks } from "./stacks.js" */

/**
 * Calls in any order that has each caller before its callees.
 * @typedef {Pick<Shape, "parent" | "label">} Calls
 */

/**
 * Calls in preorder, so that a subtree is a range of indexes.
 * @typedef {object} Shape
 * @property {Uint32Array} label
 * @property {Uint32Array} parent
 * @property {Uint32Array} depth
 * @property {Uint32Array} size Calls in the subtree, its top included.
 * @property {Int32Array} callOfTrace The call at which each trace ends, or NOWHERE.
 * @property {Int32Array} [restOfTrace] Only in a reversed shape, which may end a trace early: the
 *   first site that it has not reached.
 * @property {number} frameLimit How many frames of a stack it holds.
 */

/** A hash table of calls, as a Map is too slow for a million. First callees stay out of it. */
class Merger {
  #count = 1;
  #parent;
  #label;
  #firstCallee;
  #slots;
  #shift;

  /** @param {number} capacity */
  constructor(capacity) {
    this.#parent = new Uint32Array(capacity);
    this.#label = new Uint32Array(capacity);
    this.#firstCallee = new Uint32Array(capacity);
    this.#shift = Math.clz32(Math.ceil(1.5 * capacity));
    this.#slots = new Uint32Array(2 ** (32 - this.#shift));
  }

  /**
   * @param {number} parent
   * @param {number} label
   */
  calleeOf(parent, label) {
    const first = (this.#firstCallee[parent] ||= this.#add(parent, label));
    if (this.#label[first] === label) return first;
    const slots = this.#slots;
    let slot = Math.imul(Math.imul(label, 0x85ebca6b) ^ parent, 0x9e3779b1) >>> this.#shift;
    for (let call; (call = slots[slot]); slot = (slot + 1) & (slots.length - 1)) {
      if (this.#parent[call] === parent && this.#label[call] === label) return call;
    }
    return (slots[slot] = this.#add(parent, label));
  }

  /**
   * @param {number} parent
   * @param {number} label
   */
  #add(parent, label) {
    this.#parent[this.#count] = parent;
    this.#label[this.#count] = label;
    return this.#count++;
  }

  /** @returns {Calls} */
  get calls() {
    return {
      parent: this.#parent.subarray(0, this.#count),
      label: this.#label.subarray(0, this.#count),
    };
  }
}

/**
 * Indexes of labels in order of name.
 * @param {Label[]} labels
 */
export function orderByName(labels) {
  const names = labels.map((label) => label.name);
  return [...names.keys()].sort(
    (a, b) => Number(names[a] > names[b]) - Number(names[a] < names[b]),
  );
}

/**
 * The calls that have siblings, which are few, in the order of their labels.
 * @param {number[]} labels
 * @param {Calls} calls
 * @param {Uint32Array} size
 */
function orderSiblings(labels, { parent, label }, size) {
  /** @type {number[][]} */
  const callsOfLabel = labels.map(() => []);
  for (let call = 1; call < parent.length; call++) {
    if (size[call] + 1 < size[parent[call]]) callsOfLabel[label[call]].push(call);
  }
  return labels.flatMap((each) => callsOfLabel[each]);
}

/**
 * Where each call goes in preorder, and the size of its subtree.
 * @param {number[]} labels In order.
 * @param {Calls} calls
 */
function placeCalls(labels, calls) {
  const { parent } = calls;
  const size = sizesOf(parent);

  // First relative to the caller, then absolute.
  const place = new Uint32Array(parent.length).fill(1, ROOT + 1);
  const taken = new Uint32Array(parent.length).fill(1);
  for (const call of orderSiblings(labels, calls, size)) {
    place[call] = taken[parent[call]];
    taken[parent[call]] += size[call];
  }
  for (let call = 1; call < parent.length; call++) place[call] += place[parent[call]];
  return { place, size };
}

/** @param {Uint32Array} parent */
export function sizesOf(parent) {
  const size = new Uint32Array(parent.length).fill(1);
  for (let call = parent.length - 1; call > ROOT; call--) size[parent[call]] += size[call];
  return size;
}

/** @param {Uint32Array} parent */
function depthsOf(parent) {
  const depth = new Uint32Array(parent.length);
  for (let call = 1; call < parent.length; call++) depth[call] = depth[parent[call]] + 1;
  return depth;
}

/**
 * @param {number[]} labels In the order that siblings take.
 * @param {Calls} calls
 * @param {Int32Array} ends By trace.
 */
function sortCalls(labels, calls, ends) {
  const count = calls.parent.length;
  const label = new Uint32Array(count);
  const parent = new Uint32Array(count);
  const size = new Uint32Array(count);
  const placed = placeCalls(labels, calls);
  for (let call = 0; call < count; call++) {
    const place = placed.place[call];
    label[place] = calls.label[call];
    parent[place] = placed.place[calls.parent[call]];
    size[place] = placed.size[call];
  }
  const callOfTrace = ends.map((end) => (end === NOWHERE ? end : placed.place[end]));
  return { label, parent, size, depth: depthsOf(parent), callOfTrace };
}

/**
 * Outermost frames first.
 * @param {number[]} labels In the order that siblings take.
 * @param {Stacks} stacks
 * @returns {Shape}
 */
export function forwardShape(labels, { sites, ends }) {
  const merger = new Merger(sites.parent.length);
  const calls = new Uint32Array(sites.parent.length);
  for (let site = 1; site < calls.length; site++) {
    calls[site] = merger.calleeOf(calls[sites.parent[site]], sites.label[site]);
  }
  const callOfTrace = ends.map((end) => (end === NOWHERE ? end : calls[end]));
  return { ...sortCalls(labels, merger.calls, callOfTrace), frameLimit: Infinity };
}
