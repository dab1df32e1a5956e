// The sortable table of functions.

import { byId, textElement } from "./dom.js";
import { amountTitle, formatChange, formatCount, formatShare, formatWeight } from "./format.js";
import { functionsOf, scoreFunctions } from "./functions.js";
import { shorterForms } from "./names.js";
import { ROOT } from "./tree.js";

/** @import { Label } from "./profile.js" */
/** @import { Sides, Tree } from "./tree.js" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(id: number) => string} text
 * @property {(id: number) => number} [value] Without one, it sorts by its text.
 * @property {(id: number) => string} [shortText] What the cell shows, if not all its text.
 * @property {boolean} [isChange]
 */

/** @typedef {Column & {value: (id: number) => number}} NumberColumn */
/** @typedef {{columns: Column[], ids: number[]}} Contents */

const MOST_ROWS = 200;
const LETTER_WIDTH = 6.5; // On average, in CSS pixels.

/**
 * @param {string} title
 * @param {Float64Array} weights
 * @param {Tree} tree
 * @returns {NumberColumn}
 */
function shareColumn(title, weights, tree) {
  const whole = tree.total[ROOT];
  const text = (/** @type {number} */ id) => formatShare(weights[id], whole);
  return { title, text, value: (id) => weights[id] / whole };
}

/**
 * @param {string} title
 * @param {NumberColumn[]} shares Before and after.
 * @returns {Column}
 */
function changeColumn(title, [before, after]) {
  const value = (/** @type {number} */ id) => after.value(id) - before.value(id);
  return { title, value, text: (id) => formatChange(value(id)), isChange: true };
}

/**
 * @param {Tree} tree
 * @param {number[]} functions
 * @returns {Contents}
 */
function describeTree(tree, functions) {
  const { self, total, selfSamples } = scoreFunctions(tree, functions);
  const { measure } = tree;
  const amounts = measure ? self : selfSamples;
  const text = (/** @type {number} */ id) =>
    measure ? formatWeight(measure, amounts[id]) : formatCount(amounts[id]);
  return {
    columns: [
      shareColumn("Self", self, tree),
      { title: amountTitle(tree), value: (id) => amounts[id], text },
      shareColumn("Total", total, tree),
    ],
    ids: [...total.keys()].filter((id) => total[id]),
  };
}

/**
 * @param {Sides} sides
 * @param {number[]} functions
 * @returns {Contents}
 */
function describeSides({ before, after }, functions) {
  const [was, is] = [before, after].map((tree) => scoreFunctions(tree, functions));
  const selves = [shareColumn("", was.self, before), shareColumn("", is.self, after)];
  const totals = [shareColumn("Before", was.total, before), shareColumn("After", is.total, after)];
  return {
    columns: [changeColumn("Δ self", selves), changeColumn("Δ total", totals), ...totals],
    ids: [...is.total.keys()].filter((id) => was.total[id] || is.total[id]),
  };
}

/**
 * Numbers fall, and texts rise.
 * @param {Column} column
 * @returns {(a: number, b: number) => number}
 */
function naturalOrder({ value, text }) {
  if (value) return (a, b) => value(b) - value(a);
  return (a, b) => Number(text(a) > text(b)) - Number(text(a) < text(b));
}

/**
 * @param {Column} column
 * @param {number} id
 */
function cellOf({ text, shortText = text, value, isChange }, id) {
  const cell = textElement("td", shortText(id));
  if (!value) cell.title = text(id);
  if (isChange && /^[+−]/.test(text(id))) cell.className = text(id)[0] === "+" ? "grew" : "shrank";
  return cell;
}

export class FunctionTable {
  #head = byId("columns", HTMLTableRowElement);
  #body = byId("rows", HTMLTableSectionElement);
  /** @type {Contents} */
  #contents = { columns: [], ids: [] };
  #roomForName = 0;
  #sortedBy = 0;
  #isFlipped = false;
  #labels;
  #functions;
  #onPick;

  /**
   * @param {Label[]} labels
   * @param {(labels: boolean[]) => void} onPick
   */
  constructor(labels, onPick) {
    this.#labels = labels;
    this.#functions = functionsOf(labels);
    this.#onPick = onPick;
    this.#body.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /**
   * @param {Tree} tree Not a reversed one.
   * @param {Sides | undefined} sides
   * @param {boolean[] | undefined} wanted By label.
   */
  show(tree, sides, wanted) {
    const { columns, ids } = sides
      ? describeSides(sides, this.#functions)
      : describeTree(tree, this.#functions);
    const modules = this.#labels.map(({ module }) => module.slice(module.lastIndexOf("/") + 1));
    columns.push({
      title: "Function",
      text: (id) => this.#labels[id].name,
      shortText: (id) => this.#shortName(id),
    });
    if (!sides) columns.push({ title: "Module", text: (id) => modules[id] });
    this.#contents = { columns, ids: ids.filter((id) => wanted?.[id] ?? true) };
    if (!this.#head.cells.length) this.#head.append(...columns.map((c, i) => this.#heading(c, i)));
    this.#fill();
  }

  /** @param {number} id */
  #shortName(id) {
    const forms = shorterForms(this.#labels[id]);
    return forms.find((form) => form.length <= this.#roomForName) ?? forms[forms.length - 1];
  }

  focus() {
    this.#body.rows[0]?.focus();
  }

  /**
   * @param {Column} column
   * @param {number} index
   */
  #heading({ title, value }, index) {
    const cell = document.createElement("th");
    cell.className = value ? "number" : title.toLowerCase();
    cell.appendChild(textElement("button", title)).addEventListener("click", () => {
      this.#isFlipped = index === this.#sortedBy && !this.#isFlipped;
      this.#sortedBy = index;
      this.#fill();
    });
    return cell;
  }

  #fill() {
    const { columns, ids } = this.#contents;
    const column = columns[this.#sortedBy];
    const order = naturalOrder(column);
    const sorted = [...ids].sort(this.#isFlipped ? (a, b) => order(b, a) : order);
    for (const cell of this.#head.cells) cell.removeAttribute("aria-sort");
    const falls = Boolean(column.value) !== this.#isFlipped;
    this.#head.cells[this.#sortedBy].setAttribute("aria-sort", falls ? "descending" : "ascending");
    this.#roomForName = (this.#head.querySelector(".function")?.clientWidth ?? 0) / LETTER_WIDTH;
    this.#body.replaceChildren(...sorted.slice(0, MOST_ROWS).map((id, i) => this.#row(id, i)));
    const rest = ids.length - MOST_ROWS;
    byId("more", HTMLElement).textContent =
      rest > 0 ? `and ${formatCount(rest)} more: search or sort to see them` : "";
  }

  /**
   * @param {number} id
   * @param {number} index
   */
  #row(id, index) {
    const row = document.createElement("tr");
    // Tab passes over the table in one step; the arrows move within it.
    row.tabIndex = index ? -1 : 0;
    row.append(...this.#contents.columns.map((column) => cellOf(column, id)));
    row.addEventListener("click", () => this.#onPick(this.#functions.map((each) => each === id)));
    return row;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const row = event.target;
    if (!(row instanceof HTMLTableRowElement)) return;
    if (event.key === "Enter") row.click();
    else if (event.key === "ArrowDown") this.#body.rows[row.sectionRowIndex + 1]?.focus();
    else if (event.key === "ArrowUp") this.#body.rows[row.sectionRowIndex - 1]?.focus();
    else return;
    event.preventDefault();
  }
}
