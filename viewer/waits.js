// What each trace was doing: running, or waiting in some way; where it waited, and who woke it.

import { readNumbers } from "./numbers.js";

/** @import { Amounts, Profile, Sites } from "./profile.js" */

/**
 * The waits of one kind at one line of the application.
 * @typedef {object} Group
 * @property {string} key Names it in the address.
 * @property {number} site One of its sites.
 * @property {number} line Or 0.
 * @property {number} kind
 * @property {boolean} isIdle
 */

/** @typedef {{key: string, title: string, states: number[]}} Choice An entry of the menu. */
/** @typedef {{threads: Set<number>, site: number, samples: number, weight: number}} Waker */
/** @typedef {ReturnType<typeof readWaits>} Waits */

export const RUNNING = 0;
const NONE = -1;

/** @param {string} state */
export function titleOfState(state) {
  if (state === "cpu") return "Queued for a CPU";
  return state[0].toUpperCase() + state.slice(1).replace("-", " ");
}

/**
 * An entry is left out if it would select nothing, or the same as an earlier one.
 * @param {string[]} names Of the states, of which the last is "idle".
 * @param {number[]} present
 * @returns {Choice[]}
 */
function choicesOf(names, present) {
  const busy = present.filter((state) => state < names.length - 1);
  const waiting = busy.filter((state) => state !== RUNNING);
  const ofState = (/** @type {number} */ state) => ({
    key: names[state],
    title: titleOfState(names[state]),
    states: [state],
  });
  const choices = present.map(ofState);
  const hasIdle = busy.length < present.length;
  if (waiting.length > 1 && waiting.length < busy.length) {
    choices.unshift({
      key: "waiting",
      title: hasIdle ? "Waiting, not idle" : "Waiting",
      states: waiting,
    });
  }
  if (hasIdle && busy.length > 1)
    choices.unshift({ key: "busy", title: "All but idle", states: busy });
  return choices;
}

/**
 * A trace's state is its kind of wait, unless it is idle. States thus divide up all the time.
 * @param {{kinds: string[], traces: string}} payload
 * @param {Amounts} amounts
 * @param {Sites} sites
 * @param {(site: number) => string} keyOfSite The same for all sites of one function and line.
 */
export function readWaits({ kinds, traces }, { samples }, sites, keyOfSite) {
  const numbers = readNumbers(traces, Uint32Array);
  const names = [...kinds, "idle"];
  const state = new Uint8Array(samples.length);
  const [group, wakerThread, wakerEnd, wakerSite] = [0, 1, 2, 3].map(() =>
    new Int32Array(samples.length).fill(NONE),
  );
  /** @type {Group[]} */
  const groups = [];
  /** @type {Map<string, number>} */
  const groupOfKey = new Map();
  for (let trace = 0, next = 0; trace < samples.length; trace++) {
    const kind = numbers[next++];
    if (kind === RUNNING) continue;
    const [isIdle, site, waker] = [numbers[next++] === 1, numbers[next++], numbers[next++]];
    state[trace] = isIdle ? kinds.length : kind;
    // A thread can lose its CPU at any line.
    const line = kinds[kind] === "cpu" ? 0 : sites.line[site];
    const key = `${kinds[kind]}.${keyOfSite(site)}.${line}${isIdle ? ".idle" : ""}`;
    group[trace] = groupOfKey.get(key) ?? groups.push({ key, site, line, kind, isIdle }) - 1;
    groupOfKey.set(key, group[trace]);
    if (!waker) continue;
    wakerThread[trace] = waker - 1;
    wakerSite[trace] = numbers[next++];
    wakerEnd[trace] = numbers[next++];
  }
  const present = [...new Set(state.filter((_, trace) => samples[trace]))].sort((a, b) => a - b);
  const hasWakers = wakerEnd.some((end) => end !== NONE);
  const choices = choicesOf(names, present);
  return {
    names,
    present,
    choices,
    groups,
    hasWakers,
    state,
    group,
    wakerThread,
    wakerEnd,
    wakerSite,
  };
}

/**
 * Who ended the waits of some traces, by the name of the thread and the application's own line.
 * @param {Profile} profile
 * @param {Waits} waits
 * @param {Amounts} amounts
 * @param {Iterable<number>} traces
 * @returns {Waker[]} The heaviest first.
 */
export function wakersOf({ threads, stacks: { sites } }, waits, { samples, weight }, traces) {
  /** @type {Map<string, Waker>} */
  const wakers = new Map();
  for (const trace of traces) {
    const [thread, site] = [waits.wakerThread[trace], waits.wakerSite[trace]];
    if (thread === NONE || !weight[trace]) continue;
    const key = `${sites.label[site]} ${sites.line[site]} ${threads[thread].name}`;
    const waker = wakers.get(key) ?? { threads: new Set(), site, samples: 0, weight: 0 };
    waker.threads.add(thread);
    waker.samples += samples[trace];
    waker.weight += weight[trace];
    wakers.set(key, waker);
  }
  return [...wakers.values()].sort((a, b) => b.weight - a.weight);
}
