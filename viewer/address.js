// Keeps the state in the fragment of the page's address, for a reload, a link, Back and Forward.
// Functions go by their names, so an address also fits a new recording of the same program.

import { isFunction, keyOf } from "./profile.js";
import { CHANGES, PANELS, SIDES, VIEWS, firstState, needsFunction } from "./state.js";

/** @import { Profile } from "./profile.js" */
/** @import { State } from "./state.js" */

const TEXTS = /** @type {const} */ ([
  ["view", "view"],
  ["side", "side"],
  ["panel", "panel"],
  ["search", "query"],
  ["pid", "pid"],
  ["tid", "tid"],
  ["only", "only"],
  ["wait", "wait"],
  ["sort", "sort"],
  ["rows", "rows"],
]);
const SWITCHES = /** @type {const} */ ([
  ["regex", "isRegex"],
  ["hide-kernel", "hidesKernel"],
  ["hide-interpreter", "hidesInterpreter"],
]);
const NS_PER_S = 1e9;
const RETRY_MS = 1000;

/**
 * Has only what differs from the first state.
 * @param {Profile} profile
 * @param {State} state
 */
function fragmentOf(profile, state) {
  const { labels, timeline } = profile;
  const first = firstState(profile);
  const fields = new URLSearchParams();
  for (const [name, key] of TEXTS) if (state[key] !== first[key]) fields.set(name, state[key]);
  for (const [name, key] of SWITCHES) if (state[key]) fields.set(name, "1");
  if (state.chosen >= 0) {
    fields.set("function", labels[state.chosen].name);
    fields.set("id", keyOf(labels[state.chosen]));
  }
  if (state.range && timeline) {
    fields.set("from", String((state.range.first * timeline.slotNs) / NS_PER_S));
    fields.set("to", String((state.range.end * timeline.slotNs) / NS_PER_S));
  }
  if (state.zoom.length) fields.set("zoom", state.zoom.map((id) => keyOf(labels[id])).join("."));
  return String(fields);
}

/**
 * @param {Profile} profile
 * @param {URLSearchParams} fields
 */
function readRange({ timeline }, fields) {
  if (!timeline || !(fields.has("from") || fields.has("to"))) return undefined;
  const slotOf = (/** @type {string | number} */ seconds) =>
    Math.round((Number(seconds) * NS_PER_S) / timeline.slotNs);
  const first = Math.max(0, slotOf(fields.get("from") ?? 0));
  const end = Math.min(timeline.ends.length, slotOf(fields.get("to") ?? Infinity));
  return first < end ? { first, end } : undefined;
}

/**
 * @param {Profile} profile
 * @param {URLSearchParams} fields
 */
function readFunction({ labels }, fields) {
  const [name, key] = [fields.get("function"), fields.get("id")];
  const namesakes = labels.filter((label) => label.name === name && isFunction(label));
  return labels.indexOf(namesakes.find((label) => keyOf(label) === key) ?? namesakes[0]);
}

/**
 * @param {Profile} profile
 * @param {string | null} text
 */
function readZoom({ labels }, text) {
  if (!text) return [];
  const labelOfKey = new Map(labels.map((label, id) => [keyOf(label), id]));
  const path = text.split(".").map((key) => labelOfKey.get(key) ?? -1);
  return path.includes(-1) ? path.slice(0, path.indexOf(-1)) : path;
}

/**
 * Anybody may have written the address, so what does not fit the profile is passed over.
 * @param {Profile} profile
 * @param {string} fragment
 */
function stateOf(profile, fragment) {
  const { threads, waits } = profile;
  const fields = new URLSearchParams(fragment);
  const state = firstState(profile);
  /** @type {Record<string, string[] | undefined>} */
  const allowed = {
    view: VIEWS.filter((view) => view !== "wakers" || waits?.hasWakers),
    side: SIDES,
    panel: ["none", ...PANELS.filter((panel) => panel !== "waits" || waits)],
    pid: threads.map(({ pid }) => String(pid)),
    tid: threads.map(({ tid }) => String(tid)),
    only: waits?.choices.map(({ key }) => key) ?? [],
    wait: waits?.groups.map(({ key }) => key) ?? [],
    rows: profile.amountsBefore ? CHANGES : [],
  };
  for (const [name, key] of TEXTS) {
    const text = fields.get(name);
    if (text !== null && (allowed[key]?.includes(text) ?? true)) state[key] = text;
  }
  for (const [name, key] of SWITCHES) state[key] = fields.get(name) === "1";
  state.range = readRange(profile, fields);
  state.chosen = readFunction(profile, fields);
  state.zoom = readZoom(profile, fields.get("zoom"));
  if (state.chosen < 0 && needsFunction(state.view)) state.view = "icicle";
  return state;
}

export class Address {
  #profile;
  /** Of the latest change, if it is one of a series that makes a single step of the history. */
  #series = "";
  #retry = 0;

  /**
   * @param {Profile} profile
   * @param {() => void} onChange Called when the user has gone to another address.
   */
  constructor(profile, onChange) {
    this.#profile = profile;
    addEventListener("hashchange", () => {
      this.#series = "";
      clearTimeout(this.#retry);
      onChange();
    });
  }

  read() {
    return stateOf(this.#profile, location.hash.slice(1));
  }

  /**
   * @param {State} state
   * @param {string} series Names changes that follow one another closely, as in typing; or empty.
   */
  write(state, series) {
    const address = new URL(location.href);
    address.hash = fragmentOf(this.#profile, state);
    clearTimeout(this.#retry);
    if (address.href === location.href) return;
    try {
      if (series && series === this.#series) history.replaceState(null, "", address);
      else history.pushState(null, "", address);
      this.#series = series;
    } catch (error) {
      // A key that is held down can change the address more often than a browser allows.
      if (!(error instanceof DOMException)) throw error;
      this.#retry = setTimeout(() => this.write(state, series), RETRY_MS);
    }
  }
}
