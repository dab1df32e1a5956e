// The shape that has the innermost frames first. Reversed stacks share few calls, so all of them
// would make millions. Only those are made that are wide enough to be seen at the present zoom.

import { sizesOf } from "./shape.js";
import { NOWHERE, eventsOf, nearestSites } from "./stacks.js";
import { ROOT } from "./tree.js";

/** @import { Label } from "./profile.js" */
/** @import { Stop } from "./search.js" */
/** @import { Shape } from "./shape.js" */
/** @import { Stacks } from "./stacks.js" */

/**
 * A call that is to be added.
 * @typedef {object} Group
 * @property {number} parent
 * @property {number} label
 * @property {number[]} traces
 * @property {number} weight
 */

/** A call that is less than this part of the focus is about a pixel wide on the widest screens. */
const LEAST_PART = 1 / 4096;
/** Thousands of wide stacks that are thousands deep could still exhaust the memory. */
const MOST_CALLS = 2_000_000;

class Reverser {
  focus = ROOT;
  label = [0];
  parent = [ROOT];
  depth = [0];
  #sites;
  #events;
  #weights;
  #zoom;

  /**
   * @param {Stacks} stacks
   * @param {Uint32Array} events By site.
   * @param {Float64Array} weights By trace.
   * @param {number[]} zoom
   * @param {number} frameLimit
   */
  constructor({ sites, ends }, events, weights, zoom, frameLimit) {
    this.#sites = sites;
    this.#events = events;
    this.#weights = weights;
    this.#zoom = zoom;
    this.frameLimit = frameLimit;
    /** For each trace, the call that it has come to. */
    this.callOfTrace = ends.map((end) => (end === NOWHERE ? NOWHERE : ROOT));
    /** For each trace, the site that it takes next. */
    this.restOfTrace = ends.slice();
  }

  /**
   * Adds calls in preorder, and returns whether there was room for all.
   * @param {Uint32Array} ranks By label: the order of siblings of equal weight.
   */
  run(ranks) {
    const traces = this.#followZoom();
    const leastWeight = this.#weigh(traces) * LEAST_PART;
    /** @type {Group[]} */
    const pending = [];
    const addCallers = (/** @type {number} */ call, /** @type {number[]} */ members) => {
      const callers = this.#split(call, members);
      callers.sort((a, b) => a.weight - b.weight || ranks[b.label] - ranks[a.label]);
      for (const caller of callers) pending.push(caller);
    };
    if (leastWeight) addCallers(this.focus, traces);
    for (let group; (group = pending.pop());) {
      if (this.label.length > MOST_CALLS) return false;
      const call = this.#add(group.parent, group.label, group.traces);
      if (group.weight >= leastWeight && this.depth[call] < this.frameLimit)
        addCallers(call, group.traces);
    }
    return true;
  }

  /** Adds the calls up to the focus, and returns its traces. The others end where they turn off. */
  #followZoom() {
    let traces = [];
    for (let trace = 0; trace < this.callOfTrace.length; trace++) {
      if (this.callOfTrace[trace] === ROOT) traces.push(trace);
    }
    for (const label of this.#zoom) {
      /** @type {number[]} */
      const next = traces.filter((trace) => {
        const site = this.#nextSite(this.focus, trace);
        return site !== ROOT && this.#sites.label[site] === label;
      });
      if (!this.#weigh(next)) break;
      this.focus = this.#add(this.focus, label, next);
      traces = next;
    }
    return traces;
  }

  /** @param {number[]} traces */
  #weigh(traces) {
    return traces.reduce((sum, trace) => sum + this.#weights[trace], 0);
  }

  /**
   * The site that a trace takes after a call, or ROOT if it ends there.
   * @param {number} call
   * @param {number} trace
   */
  #nextSite(call, trace) {
    const site = this.restOfTrace[trace];
    const event = this.#events[site];
    // The weights of two events do not add up, so an event's heading stays first.
    if (call === ROOT && event !== ROOT) return event;
    return site === event ? ROOT : site;
  }

  /**
   * Adds a call, and moves the traces on to it.
   * @param {number} parent
   * @param {number} label
   * @param {number[]} traces
   */
  #add(parent, label, traces) {
    const call = this.label.length;
    this.parent.push(parent);
    this.label.push(label);
    this.depth.push(this.depth[parent] + 1);
    for (const trace of traces) {
      const site = this.#nextSite(parent, trace);
      if (site !== this.#events[site]) this.restOfTrace[trace] = this.#sites.parent[site];
      this.callOfTrace[trace] = call;
    }
    return call;
  }

  /**
   * Groups the traces that go on from a call by the label of their next site.
   * @param {number} parent
   * @param {number[]} traces
   */
  #split(parent, traces) {
    /** @type {Map<number, Group>} */
    const groups = new Map();
    for (const trace of traces) {
      const site = this.#nextSite(parent, trace);
      if (site === ROOT) continue;
      const label = this.#sites.label[site];
      let group = groups.get(label);
      if (!group) groups.set(label, (group = { parent, label, traces: [], weight: 0 }));
      group.traces.push(trace);
      group.weight += this.#weights[trace];
    }
    return [...groups.values()];
  }
}

/**
 * Siblings are in order of weight. The focus is the last call of `zoom` that has any.
 * @param {Stacks} stacks
 * @param {Uint32Array} events By site.
 * @param {Uint32Array} ranks By label: the order of names.
 * @param {Float64Array} weights By trace.
 * @param {number[]} zoom
 * @returns {{shape: Shape, focus: number}}
 */
export function reversedShape(stacks, events, ranks, weights, zoom) {
  let reverser = new Reverser(stacks, events, weights, zoom, Infinity);
  while (!reverser.run(ranks)) {
    const deepest = reverser.depth.reduce((a, b) => Math.max(a, b));
    const frames = Math.floor((deepest - zoom.length) / 2);
    if (frames < 1) break;
    reverser = new Reverser(stacks, events, weights, zoom, zoom.length + frames);
  }
  const { focus, frameLimit, callOfTrace, restOfTrace } = reverser;
  const [label, parent, depth] = [reverser.label, reverser.parent, reverser.depth].map((numbers) =>
    Uint32Array.from(numbers),
  );
  const size = sizesOf(parent);
  return { shape: { label, parent, depth, size, callOfTrace, restOfTrace, frameLimit }, focus };
}

/**
 * The matching calls that lie within no other. Most are too thin to be in the shape, so they are
 * found from the stacks, and told apart by a hash of the labels that lead to them.
 * @param {Label[]} labels
 * @param {Stacks} stacks
 * @param {Float64Array} weights By trace.
 * @param {boolean[]} isMatch By label.
 * @returns {Stop[]}
 */
export function reversedStops(labels, { sites, ends }, weights, isMatch) {
  const events = eventsOf(labels, sites);
  const matches = nearestSites(sites, isMatch);
  const pathFrom = (/** @type {number} */ end) => {
    const path = events[end] === ROOT ? [] : [sites.label[events[end]]];
    for (let site = end; site >= matches[end]; site = sites.parent[site])
      path.push(sites.label[site]);
    return path;
  };
  /** @type {Map<number, Stop>} */
  const stops = new Map();
  ends.forEach((end, trace) => {
    if (end === NOWHERE || !weights[trace] || matches[end] === ROOT) return;
    let [high, low] = [1, 1];
    for (const label of pathFrom(end)) {
      high = Math.imul(high ^ (high >>> 15) ^ label, 0x85ebca6b);
      low = Math.imul(low ^ (low >>> 13) ^ label, 0x9e3779b1);
    }
    const hash = (high >> 11) * 2 ** 32 + (low >>> 0);
    const stop = stops.get(hash) ?? { weight: 0, path: () => pathFrom(end) };
    stop.weight += weights[trace];
    stops.set(hash, stop);
  });
  return [...stops.values()];
}
