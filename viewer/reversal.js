// The shape that has the innermost frames first. It splits the stacks by one frame after another,
// which yields calls in preorder. They soon part, and the rest of each is then only copied.

import { depthsOf, orderByName, sizesOf } from "./shape.js";
import { ROOT } from "./tree.js";

/** @import { Profile } from "./profile.js" */
/** @import { Shape } from "./shape.js" */

/** @typedef {{leaf: number, site: number}} Stack With the site that it has come to. */
/** @typedef {{parent: number, label: number, stacks: Stack[]}} Group A call that is to be added. */

// Reversed stacks share few calls, so that many deep ones could exhaust the memory.
const MOST_REVERSED_CALLS = 8_000_000;

/**
 * Indexes of labels, by falling weight of their own in the whole profile.
 * @param {Profile} profile
 */
function orderBySelf({ labels, sites, traces }) {
  const self = new Float64Array(labels.length);
  traces.site.forEach((site, trace) => (self[sites.label[site]] += traces.weight[trace]));
  return orderByName(labels).sort((a, b) => self[b] - self[a]);
}

/**
 * How many frames of each stack there is room to reverse, and how many calls that can make.
 * @param {number[]} depths
 */
function planReversal(depths) {
  const deepest = depths.reduce((a, b) => Math.max(a, b), 0);
  for (let limit = deepest; ; limit >>= 1) {
    const capacity = depths.reduce((sum, depth) => sum + Math.min(depth, limit) + 1, 1);
    if (capacity <= MOST_REVERSED_CALLS || limit <= 1) {
      return { capacity, frameLimit: limit < deepest ? limit : Infinity };
    }
  }
}

/**
 * For each site, the one that heads its event: the root, unless there are several.
 * @param {Profile} profile
 */
function eventsOf({ labels, sites }) {
  const isEvent = labels.map((label) => label.kind === "event");
  const events = new Uint32Array(sites.parent.length);
  for (let site = 1; site < events.length; site++) {
    events[site] = isEvent[sites.label[site]] ? site : events[sites.parent[site]];
  }
  return events;
}

class Reverser {
  #count = 1;
  #sites;
  #events;
  #ranks;
  #shape;

  /**
   * @param {Profile} profile
   * @param {ReturnType<typeof planReversal>} plan
   */
  constructor(profile, { capacity, frameLimit }) {
    this.#sites = profile.sites;
    this.#events = eventsOf(profile);
    this.#ranks = new Uint32Array(profile.labels.length);
    orderBySelf(profile).forEach((label, rank) => (this.#ranks[label] = rank));
    const [label, parent, depth] = [0, 1, 2].map(() => new Uint32Array(capacity));
    const endOfSite = new Uint32Array(profile.sites.parent.length);
    this.#shape = { label, parent, depth, endOfSite, frameLimit };
  }

  /**
   * @param {number[]} leaves
   * @returns {Shape}
   */
  reverse(leaves) {
    const stacks = leaves.map((leaf) => ({ leaf, site: leaf }));
    // The weights of two events do not add up, so an event's heading stays first.
    const pending = stacks.some(({ leaf }) => this.#events[leaf] !== ROOT)
      ? this.#split(ROOT, stacks, ({ leaf }) => this.#events[leaf])
      : this.#splitCallers(ROOT, stacks);
    for (let group; (group = pending.pop());) {
      const call = this.#add(group.parent, group.label);
      if (group.stacks.length === 1) this.#copyRest(call, group.stacks[0]);
      else for (const next of this.#splitCallers(call, group.stacks)) pending.push(next);
    }
    return this.#finish();
  }

  /**
   * @param {number} parent
   * @param {number} label
   */
  #add(parent, label) {
    const shape = this.#shape;
    shape.parent[this.#count] = parent;
    shape.label[this.#count] = label;
    shape.depth[this.#count] = shape.depth[parent] + 1;
    return this.#count++;
  }

  /**
   * Takes the next site off a stack that has come to `call`; or ends it there, and returns ROOT.
   * @param {number} call
   * @param {Stack} stack
   */
  #advance(call, stack) {
    const { site } = stack;
    if (site === this.#events[site] || this.#shape.depth[call] >= this.#shape.frameLimit) {
      this.#shape.endOfSite[stack.leaf] = call;
      return ROOT;
    }
    stack.site = this.#sites.parent[site];
    return site;
  }

  /**
   * @param {number} call
   * @param {Stack} stack
   */
  #copyRest(call, stack) {
    for (let site; (site = this.#advance(call, stack)) !== ROOT;) {
      call = this.#add(call, this.#sites.label[site]);
    }
  }

  /**
   * @param {number} call
   * @param {Stack[]} stacks
   */
  #splitCallers(call, stacks) {
    return this.#split(call, stacks, (stack) => this.#advance(call, stack));
  }

  /**
   * Groups stacks by the label of a site, unless that is ROOT. The leftmost group comes last.
   * @param {number} parent
   * @param {Stack[]} stacks
   * @param {(stack: Stack) => number} siteOf
   */
  #split(parent, stacks, siteOf) {
    /** @type {Map<number, Group>} */
    const groups = new Map();
    for (const stack of stacks) {
      const site = siteOf(stack);
      if (site === ROOT) continue;
      const label = this.#sites.label[site];
      const group = groups.get(label);
      if (group) group.stacks.push(stack);
      else groups.set(label, { parent, label, stacks: [stack] });
    }
    return [...groups.values()].sort((a, b) => this.#ranks[b.label] - this.#ranks[a.label]);
  }

  /** @returns {Shape} */
  #finish() {
    const shape = this.#shape;
    const [label, parent, depth] = [shape.label, shape.parent, shape.depth].map((array) =>
      array.subarray(0, this.#count),
    );
    return { ...shape, label, parent, depth, size: sizesOf(parent), isReversed: true };
  }
}

/** @param {Profile} profile */
export function reversedShape(profile) {
  const leaves = [...new Set([...profile.traces.site, ...(profile.tracesBefore?.site ?? [])])];
  const depths = depthsOf(profile.sites.parent);
  return new Reverser(profile, planReversal(leaves.map((leaf) => depths[leaf]))).reverse(leaves);
}
