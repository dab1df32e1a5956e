// The menus of processes and threads.

import { byId } from "./dom.js";
import { formatShare } from "./format.js";
import { memo } from "./memo.js";

/** @import { Profile, Thread } from "./profile.js" */
/** @import { Setter } from "./state.js" */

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
}

/** A menu that would have only one choice stays hidden. */
export class ThreadMenus {
  #processMenu = byId("process", HTMLSelectElement);
  #threadMenu = byId("thread", HTMLSelectElement);
  #threads;
  #whole;

  /**
   * @param {Profile} profile
   * @param {Setter} set
   */
  constructor({ threads, threadOfTrace, amounts }, set) {
    const weights = new Float64Array(threads.length);
    amounts.weight.forEach((weight, trace) => (weights[threadOfTrace[trace]] += weight));
    // A thread that is known only as a waker has no samples.
    this.#threads = threads
      .map((thread, id) => ({ ...thread, weight: weights[id] }))
      .filter(({ weight }) => weight);
    this.#whole = weights.reduce((a, b) => a + b, 0);
    const processes = groupBy(this.#threads, "pid");
    fillMenu(this.#processMenu, processes, this.#whole);
    this.#processMenu.hidden = processes.length < 2;
    this.#threadMenu.hidden = groupBy(this.#threads, "tid").length < 2;
    this.#processMenu.addEventListener("change", () =>
      set({ pid: this.#processMenu.value, tid: "" }),
    );
    this.#threadMenu.addEventListener("change", () => set({ tid: this.#threadMenu.value }));
  }

  #fillThreads = memo((/** @type {string} */ pid) => {
    const threads = this.#threads.filter((thread) => ["", String(thread.pid)].includes(pid));
    fillMenu(this.#threadMenu, groupBy(threads, "tid"), this.#whole);
  });

  /**
   * @param {string} pid
   * @param {string} tid
   */
  show(pid, tid) {
    this.#fillThreads(pid);
    this.#processMenu.value = pid;
    this.#threadMenu.value = tid;
  }
}
