// The sortable table of functions.

import { compared, formatChange, formatCompared } from "./comparison.js";
import { byId, textElement } from "./dom.js";
import { amountTitle, baseName, formatCount, formatShare, formatWeight } from "./format.js";
import { scoreFunctions } from "./functions.js";
import { memo } from "./memo.js";
import { shortName } from "./names.js";
import { Rows, cellOf, choosableRow } from "./rows.js";
import { CHANGES } from "./state.js";

/** @import { Sides } from "./comparison.js" */
/** @import { Label } from "./profile.js" */
/** @import { Setter, State } from "./state.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Column
 * @property {string} key Names it in the address and in the style sheet.
 * @property {string} title
 * @property {(id: number) => string} text
 * @property {(id: number) => number} [value] Without one, it sorts by its text.
 */

/**
 * @typedef {object} Contents
 * @property {Column[]} columns
 * @property {number[]} ids
 * @property {(id: number) => number} total Breaks ties.
 * @property {(id: number) => string[]} changes Those of CHANGES that list the function.
 */

const MOST_ROWS = 200;
const LETTER_WIDTH = 7; // On average, in CSS pixels.

/**
 * Two functions of one name are told apart by their files.
 * @param {Label[]} labels
 * @param {number[]} ids
 * @returns {Column}
 */
function nameColumn(labels, ids) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const id of ids) counts.set(labels[id].name, (counts.get(labels[id].name) ?? 0) + 1);
  const text = (/** @type {number} */ id) => {
    const { name, file } = labels[id];
    return file && counts.get(name) !== 1 ? `${name} [${baseName(file)}]` : name;
  };
  return { key: "function", title: "Function", text };
}

/**
 * @param {Tree} tree
 * @param {number[]} functions
 * @returns {Contents}
 */
function describeTree(tree, functions) {
  const { self, total, selfSamples } = scoreFunctions(tree, functions);
  const { measure, labels, whole } = tree;
  const ids = [...total.keys()].filter((id) => total[id]);
  return {
    columns: [
      {
        key: "self",
        title: "Self",
        value: (id) => self[id],
        text: (id) => formatShare(self[id], whole),
      },
      {
        key: "amount",
        title: amountTitle(tree),
        value: (id) => (measure ? self : selfSamples)[id],
        text: (id) => (measure ? formatWeight(measure, self[id]) : formatCount(selfSamples[id])),
      },
      {
        key: "total",
        title: "Total",
        value: (id) => total[id],
        text: (id) => formatShare(total[id], whole),
      },
      nameColumn(labels, ids),
      { key: "module", title: "Module", text: (id) => baseName(labels[id].module) },
    ],
    ids,
    total: (id) => total[id],
    changes: () => ["all"],
  };
}

/**
 * A column of changes sorts by their size, so that what has gone is as high as what is new.
 * @param {Sides} sides
 * @param {number[]} functions
 * @returns {Contents}
 */
function describeSides(sides, functions) {
  const [was, is] = [sides.before, sides.after].map((side) => {
    const { self, total } = scoreFunctions(side, functions);
    const convert = (/** @type {number} */ weight) => compared(sides, side, weight);
    return { self: self.map(convert), total: total.map(convert) };
  });
  const ids = [...is.total.keys()].filter((id) => was.total[id] || is.total[id]);
  /** @type {(key: "self" | "total") => Column} */
  const changeColumn = (key) => ({
    key,
    title: `Δ ${key}`,
    value: (id) => Math.abs(is[key][id] - was[key][id]),
    text: (id) => formatChange(sides, is[key][id] - was[key][id]),
  });
  /** @type {(title: string, totals: Float64Array) => Column} */
  const sideColumn = (title, totals) => ({
    key: title.toLowerCase(),
    title,
    value: (id) => totals[id],
    text: (id) => formatCompared(sides, totals[id]),
  });
  return {
    columns: [
      changeColumn("self"),
      changeColumn("total"),
      sideColumn("Before", was.total),
      sideColumn("After", is.total),
      nameColumn(sides.after.labels, ids),
    ],
    ids,
    total: (id) => Math.max(was.total[id], is.total[id]),
    changes(id) {
      const [before, after] = [was.total[id], is.total[id]];
      if (after > before) return before ? ["all", "grew"] : ["all", "grew", "new"];
      if (after < before) return after ? ["all", "shrank"] : ["all", "shrank", "gone"];
      return ["all"];
    },
  };
}

/**
 * Numbers fall, and texts rise.
 * @param {Pick<Column, "value" | "text">} column
 * @returns {(a: number, b: number) => number}
 */
function naturalOrder({ value, text }) {
  if (value) return (a, b) => value(b) - value(a);
  return (a, b) => Number(text(a) > text(b)) - Number(text(a) < text(b));
}

export class FunctionTable {
  #head = byId("columns", HTMLTableRowElement);
  #rows = new Rows(byId("rows", HTMLTableSectionElement));
  #sort = "";
  #refill = () => {};
  #labels;
  #set;
  #onChoose;

  /**
   * @param {Label[]} labels
   * @param {Setter} set
   * @param {(id: number) => void} onChoose
   */
  constructor(labels, set, onChoose) {
    this.#labels = labels;
    this.#set = set;
    this.#onChoose = onChoose;
    // Names are shortened to fit. A change of size within the observer would be an error.
    new ResizeObserver(() => requestAnimationFrame(() => this.#refill())).observe(this.#head);
  }

  #describeTree = memo(describeTree);
  #describeSides = memo(describeSides);
  #fillIfChanged = memo(this.#fill.bind(this));

  /**
   * @param {{tree: Tree, sides?: Sides}} trees Not reversed ones.
   * @param {number[]} functions By label.
   * @param {boolean[] | undefined} wanted By label.
   * @param {State} state
   */
  show({ tree, sides }, functions, wanted, { sort, rows, chosen }) {
    const contents = sides
      ? this.#describeSides(sides, functions)
      : this.#describeTree(tree, functions);
    if (!this.#head.cells.length)
      this.#head.append(...contents.columns.map((column) => this.#heading(column)));
    this.#refill = () => {
      const width = this.#head.querySelector(".column-function")?.clientWidth;
      if (width) this.#fillIfChanged(contents, wanted, sort, rows, width / LETTER_WIDTH);
      this.#rows.markChosen(String(functions[chosen]));
    };
    this.#refill();
  }

  /** @param {Column} column */
  #heading({ key, title, value }) {
    const cell = document.createElement("th");
    cell.className = `column-${key} ${value ? "number" : ""}`;
    cell.appendChild(textElement("button", title)).addEventListener("click", () => {
      this.#set({ sort: this.#sort === key ? `-${key}` : key });
    });
    return cell;
  }

  /**
   * @param {Contents} contents
   * @param {boolean[] | undefined} wanted
   * @param {string} sort
   * @param {string} rows
   * @param {number} room For a name, in letters.
   */
  #fill(contents, wanted, sort, rows, room) {
    const { columns, total, changes } = contents;
    const found = contents.ids.filter((id) => wanted?.[id] ?? true);
    for (const change of CHANGES) {
      const count = found.filter((id) => changes(id).includes(change)).length;
      byId(`count-${change}`, HTMLElement).textContent = formatCount(count);
    }
    this.#sort = sort;
    const sign = sort.startsWith("-") ? -1 : 1;
    const index = Math.max(
      0,
      columns.findIndex(({ key }) => key === sort.replace(/^-/, "")),
    );
    const order = naturalOrder(columns[index]);
    const byName = naturalOrder({ text: (id) => this.#labels[id].name });
    const ids = found.filter((id) => changes(id).includes(rows));
    ids.sort((a, b) => sign * order(a, b) || total(b) - total(a) || byName(a, b));

    for (const cell of this.#head.cells) cell.removeAttribute("aria-sort");
    const falls = Boolean(columns[index].value) === sign > 0;
    this.#head.cells[index].setAttribute("aria-sort", falls ? "descending" : "ascending");
    this.#rows.replace(ids.slice(0, MOST_ROWS).map((id) => this.#row(contents, id, room)));
    const rest = ids.length - MOST_ROWS;
    byId("more", HTMLElement).textContent =
      rest > 0 ? `and ${formatCount(rest)} more: search or sort to see them` : "";
  }

  /**
   * @param {Contents} contents
   * @param {number} id
   * @param {number} room For the name, in letters.
   */
  #row({ columns, changes }, id, room) {
    const label = this.#labels[id];
    const cells = columns.map(({ key, text, value }) => {
      const cell = cellOf(text(id), `column-${key}`);
      if (value) {
        if (/^[+−]/.test(text(id))) cell.classList.add(text(id)[0] === "+" ? "grew" : "shrank");
        return cell;
      }
      cell.classList.add("name");
      cell.title = [text(id), label.file].filter(Boolean).join("\n");
      if (key !== "function") return cell;
      const file = text(id).slice(label.name.length);
      cell.textContent = shortName(label, room - file.length) + file;
      cell.dataset.change =
        changes(id).find((change) => change === "new" || change === "gone") ?? "";
      return cell;
    });
    return choosableRow(String(id), cells, () => this.#onChoose(id));
  }
}
