// The table of waits, ranked by the application's own frame, with their wakers.

import { byId, textElement } from "./dom.js";
import { baseName, formatCount, formatQuantity, formatShare } from "./format.js";
import { shortName } from "./names.js";
import { isFunction } from "./profile.js";
import { Rows, cellOf, choosableRow } from "./rows.js";
import { wakersOf } from "./waits.js";

/** @import { Amounts, Profile } from "./profile.js" */
/** @import { Setter } from "./state.js" */
/** @import { Group, Waits, Waker } from "./waits.js" */

/** @typedef {Group & {traces: number[], weight: number}} WeighedGroup */

const MOST_ROWS = 100; // Of the waits, and of the idle ones.
const MOST_LETTERS = 40; // Of a name.
const MOST_WAKERS = 8; // Of the chosen row. The others show their first.

/**
 * @param {Profile} profile
 * @param {Set<number>} ids Indexes of threads.
 */
function describeThreads({ threads }, ids) {
  const members = [...ids].map((id) => threads[id]);
  const names = new Set(members.map(({ name }) => name || "[unknown]"));
  const count = new Set(members.map(({ tid }) => tid)).size;
  if (names.size > 1) return `${formatCount(count)} threads`;
  return [...names][0] + (count > 1 ? ` × ${formatCount(count)}` : "");
}

/**
 * A function and its line, or two empty strings for a site that is only a thread's heading.
 * @param {Profile} profile
 * @param {number} site
 */
function describeSite({ labels, stacks: { sites } }, site, line = sites.line[site]) {
  const label = labels[sites.label[site]];
  if (!isFunction(label)) return ["", ""];
  return [shortName(label, MOST_LETTERS), baseName(label.file) + (line ? `:${line}` : "")];
}

/**
 * @param {Profile} profile
 * @param {Waker} waker
 */
export function describeWaker(profile, { threads, site }) {
  const [name, line] = describeSite(profile, site);
  return describeThreads(profile, threads) + (name && ` in ${name}`) + (line && ` (${line})`);
}

/**
 * @param {string} text
 * @param {string} className
 */
function wideRow(text, className) {
  const row = document.createElement("tr");
  row.className = className;
  row.appendChild(textElement("td", text)).setAttribute("colspan", "4");
  return row;
}

export class WaitsPanel {
  #rows = new Rows(byId("wait-rows", HTMLTableSectionElement));
  #profile;
  #waits;
  #set;

  /**
   * @param {Profile} profile
   * @param {Waits} waits
   * @param {Setter} set
   */
  constructor(profile, waits, set) {
    this.#profile = profile;
    this.#waits = waits;
    this.#set = set;
    if (!profile.measure) byId("wait-amount", HTMLElement).textContent = "Samples";
  }

  /**
   * @param {Amounts} amounts
   * @param {string} chosen The key of a group, or empty.
   */
  show(amounts, chosen) {
    /** @type {WeighedGroup[]} */
    const groups = this.#waits.groups.map((group) => ({ ...group, traces: [], weight: 0 }));
    // Idle waits are apart from the rest, also in what their shares are of.
    const wholes = { idle: 0, busy: 0 };
    amounts.weight.forEach((weight, trace) => {
      const group = groups[this.#waits.group[trace]];
      wholes[group?.isIdle ? "idle" : "busy"] += weight;
      if (!group || !weight) return;
      group.traces.push(trace);
      group.weight += weight;
    });
    const ranking = groups.filter(({ weight }) => weight).sort((a, b) => b.weight - a.weight);
    const rowsOf = (/** @type {boolean} */ isIdle) => {
      const whole = isIdle ? wholes.idle : wholes.busy;
      const all = ranking.filter((group) => group.isIdle === isIdle);
      const rows = all
        .slice(0, MOST_ROWS)
        .flatMap((group) => this.#rowsOf(group, amounts, whole, chosen));
      const rest = all.length - MOST_ROWS;
      return rest > 0 ? [...rows, wideRow(`and ${formatCount(rest)} more`, "remark")] : rows;
    };
    const [busy, idle] = [rowsOf(false), rowsOf(true)];
    if (!busy.length) busy.push(wideRow("No wait in this selection holds up any work.", "remark"));
    if (idle.length) idle.unshift(wideRow("Idle: threads that wait for work", "heading"));
    this.#rows.replace([...busy, ...idle]);
    this.#rows.markChosen(chosen);
  }

  /**
   * @param {WeighedGroup} group
   * @param {Amounts} amounts
   * @param {number} whole
   * @param {string} chosen
   */
  #rowsOf({ key, site, line, kind, isIdle, traces, weight }, amounts, whole, chosen) {
    const profile = this.#profile;
    const { names } = this.#waits;
    const [name, where] = describeSite(profile, site, line);
    const threads = describeThreads(
      profile,
      new Set(traces.map((trace) => profile.threadOfTrace[trace])),
    );
    const place = cellOf(name || "[no stack]", "name");
    place.append(textElement("small", [where, threads].filter(Boolean).join(" · ")));
    place.title = profile.labels[profile.stacks.sites.label[site]].name;
    const cells = [
      cellOf(formatQuantity(profile, weight), ""),
      cellOf(formatShare(weight, whole), ""),
      cellOf(names[kind], `name swatch state-${isIdle ? "idle" : names[kind]}`),
      place,
    ];
    const wakers = wakersOf(profile, this.#waits, amounts, traces);
    return [
      choosableRow(key, cells, () => this.#set({ wait: key === chosen ? "" : key, zoom: [] })),
      ...wakers.slice(0, key === chosen ? MOST_WAKERS : 1).map((waker, i) => {
        const text = `${formatShare(waker.weight, weight)} woken by ${describeWaker(profile, waker)}`;
        const cell = cellOf(text, "name waker");
        cell.setAttribute("colspan", "2");
        cell.title = `${text}\nClick for the stacks of the wakers`;
        const show = () => this.#set({ wait: key, view: "wakers", zoom: [] });
        return choosableRow(`${key} ${i}`, [cellOf("", ""), cellOf("", ""), cell], show);
      }),
    ];
  }
}
