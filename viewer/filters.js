// The menus of processes and threads.

import { byId } from "./dom.js";
import { formatShare } from "./format.js";

/** @import { Profile, Thread } from "./profile.js" */

/** @typedef {Thread & {weight: number}} WeighedThread */

/**
 * The heaviest first. A process is named after its first thread, if that has samples.
 * @param {WeighedThread[]} threads
 * @param {"pid" | "tid"} key
 */
function groupBy(threads, key) {
  /** @type {Map<number, {id: number, namesake: WeighedThread, weight: number}>} */
  const groups = new Map();
  const isFirst = (/** @type {Thread} */ thread) => Number(thread.tid === thread.pid);
  for (const thread of threads) {
    const group = groups.get(thread[key]) ?? { id: thread[key], namesake: thread, weight: 0 };
    const { namesake } = group;
    if ((isFirst(thread) - isFirst(namesake) || thread.weight - namesake.weight) > 0) {
      group.namesake = thread;
    }
    group.weight += thread.weight;
    groups.set(group.id, group);
  }
  return [...groups.values()].sort((a, b) => b.weight - a.weight);
}

/**
 * @param {HTMLSelectElement} menu
 * @param {ReturnType<typeof groupBy>} groups
 * @param {number} whole
 */
function fillMenu(menu, groups, whole) {
  menu.replaceChildren(menu.options[0]);
  for (const { id, namesake, weight } of groups) {
    const name = `${namesake.name || "[unknown]"}${id < 0 ? "" : ` (${id})`}`;
    menu.append(new Option(`${name} · ${formatShare(weight, whole)}`, String(id)));
  }
  menu.value = "";
}

/**
 * A menu that would have only one choice stays hidden.
 * @param {Profile} profile
 * @param {(threads: boolean[]) => void} onChange Gets whether each thread is kept.
 */
export function connectFilters({ threads: known, traces }, onChange) {
  if (!known.length) return;
  const threads = known.map((thread) => ({ ...thread, weight: 0 }));
  traces.weight.forEach((weight, trace) => (threads[traces.thread[trace]].weight += weight));
  const whole = threads.reduce((sum, thread) => sum + thread.weight, 0);
  const menus = { pid: byId("process", HTMLSelectElement), tid: byId("thread", HTMLSelectElement) };
  const passes = (/** @type {Thread} */ thread, /** @type {"pid" | "tid"} */ key) =>
    ["", String(thread[key])].includes(menus[key].value);

  menus.pid.addEventListener("change", () => {
    const ofProcess = threads.filter((thread) => passes(thread, "pid"));
    fillMenu(menus.tid, groupBy(ofProcess, "tid"), whole);
  });
  for (const key of /** @type {const} */ (["pid", "tid"])) {
    const groups = groupBy(threads, key);
    fillMenu(menus[key], groups, whole);
    menus[key].hidden = groups.length < 2;
    menus[key].addEventListener("change", () => {
      onChange(threads.map((thread) => passes(thread, "pid") && passes(thread, "tid")));
    });
  }
}
