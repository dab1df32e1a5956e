// The stack of each trace, and the stacks that the views and switches make of those.

import { ROOT } from "./tree.js";

/** @import { Label, Sites } from "./profile.js" */

/**
 * @typedef {object} Stacks
 * @property {Sites} sites
 * @property {Int32Array} ends For each trace, its innermost site; or NOWHERE.
 */

/** The end of a trace that a view leaves out. */
export const NOWHERE = -1;

/**
 * For each site, the nearest one that has one of the labels: itself, a caller, or else ROOT.
 * @param {Sites} sites
 * @param {boolean[]} labels
 */
export function nearestSites({ parent, label }, labels) {
  const nearest = new Uint32Array(parent.length);
  for (let site = 1; site < nearest.length; site++) {
    nearest[site] = labels[label[site]] ? site : nearest[parent[site]];
  }
  return nearest;
}

/**
 * For each site, the one that heads its event: the root, unless there are several.
 * @param {Label[]} labels
 * @param {Sites} sites
 */
export function eventsOf(labels, sites) {
  const isEvent = labels.map(({ kind }) => kind === "event");
  return nearestSites(sites, isEvent);
}

/** Copies sites to new callers. */
class SiteCopier {
  #count = 1;
  #from;
  #to;

  /**
   * @param {Sites} sites
   * @param {number} capacity
   */
  constructor(sites, capacity) {
    const [parent, label, line] = [0, 1, 2].map(() => new Uint32Array(capacity));
    this.#from = sites;
    this.#to = { parent, label, line };
  }

  /**
   * @param {number} site
   * @param {number} parent A copy.
   */
  copy(site, parent, label = this.#from.label[site]) {
    this.#to.parent[this.#count] = parent;
    this.#to.label[this.#count] = label;
    this.#to.line[this.#count] = this.#from.line[site];
    return this.#count++;
  }

  /** @returns {Sites} */
  get sites() {
    const cut = (/** @type {Uint32Array} */ array) => array.subarray(0, this.#count);
    return { parent: cut(this.#to.parent), label: cut(this.#to.label), line: cut(this.#to.line) };
  }
}

/**
 * @param {Label} label
 * @param {boolean} hidesKernel
 * @param {boolean} hidesInterpreter
 */
function isHiddenBy({ kind, isInterpreter }, hidesKernel, hidesInterpreter) {
  return (hidesKernel && kind === "kernel") || (hidesInterpreter && isInterpreter);
}

/**
 * What `hideFrames` leaves of a path of labels; the same array, if that is all of it.
 * @param {Label[]} labels
 * @param {number[]} path
 * @param {boolean} hidesKernel
 * @param {boolean} hidesInterpreter
 */
export function hideInPath(labels, path, hidesKernel, hidesInterpreter) {
  const hasScript = hidesInterpreter && path.some((id) => labels[id].isScript);
  const rest = path.filter((id) => !isHiddenBy(labels[id], hidesKernel, hasScript));
  return rest.length < path.length ? rest : path;
}

/**
 * A hidden frame's samples go to its caller. As with `report`, the interpreter's frames go only
 * from stacks that have a script's, so a site may be copied once for each sort of stack.
 * @param {Label[]} labels
 * @param {Stacks} stacks
 * @param {boolean} hidesKernel
 * @param {boolean} hidesInterpreter
 * @returns {Stacks}
 */
export function hideFrames(labels, stacks, hidesKernel, hidesInterpreter) {
  if (!hidesKernel && !hidesInterpreter) return stacks;
  const { sites, ends } = stacks;
  const isScript = labels.map((label) => hidesInterpreter && label.isScript);
  const scripts = nearestSites(sites, isScript);
  const copier = new SiteCopier(sites, 2 * sites.parent.length);
  const newEnds = ends.slice();
  for (const hasScript of [false, true]) {
    const isHidden = labels.map((label) => isHiddenBy(label, hidesKernel, hasScript));
    const traces = [...ends.keys()].filter(
      (trace) => ends[trace] !== NOWHERE && Boolean(scripts[ends[trace]]) === hasScript,
    );
    const isUsed = new Uint8Array(sites.parent.length);
    for (const trace of traces) isUsed[ends[trace]] = 1;
    for (let site = isUsed.length - 1; site > ROOT; site--)
      isUsed[sites.parent[site]] |= isUsed[site];
    const copies = new Uint32Array(sites.parent.length);
    for (let site = 1; site < copies.length; site++) {
      const caller = copies[sites.parent[site]];
      copies[site] =
        isUsed[site] && !isHidden[sites.label[site]] ? copier.copy(site, caller) : caller;
    }
    for (const trace of traces) newEnds[trace] = copies[ends[trace]];
  }
  return { sites: copier.sites, ends: newEnds };
}

/**
 * Cuts each stack off after its innermost call of a function, so that all its callers stay.
 * @param {Stacks} stacks
 * @param {boolean[]} isChosen By label. The first of them stands for all.
 * @returns {Stacks}
 */
export function callersOf({ sites, ends }, isChosen) {
  const calls = nearestSites(sites, isChosen);
  const chosen = isChosen.indexOf(true);
  return {
    sites: { ...sites, label: sites.label.map((label) => (isChosen[label] ? chosen : label)) },
    ends: ends.map((end) => (end !== NOWHERE && calls[end]) || NOWHERE),
  };
}

/**
 * Starts each stack at its outermost call of a function, so that all its callees stay.
 * @param {Label[]} labels
 * @param {Stacks} stacks
 * @param {boolean[]} isChosen By label. The first of them stands for all.
 * @returns {Stacks}
 */
export function calleesOf(labels, { sites, ends }, isChosen) {
  const calls = nearestSites(sites, isChosen);
  const chosen = isChosen.indexOf(true);
  const copier = new SiteCopier(sites, sites.parent.length);
  const copies = new Uint32Array(sites.parent.length);
  for (let site = 1; site < copies.length; site++) {
    const [label, caller] = [sites.label[site], copies[sites.parent[site]]];
    if (isChosen[label]) copies[site] = copier.copy(site, caller, chosen);
    else if (calls[site] || labels[label].kind === "event")
      copies[site] = copier.copy(site, caller);
    else copies[site] = caller;
  }
  return {
    sites: copier.sites,
    ends: ends.map((end) => (end !== NOWHERE && calls[end] ? copies[end] : NOWHERE)),
  };
}
