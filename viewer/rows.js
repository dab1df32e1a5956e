// What the tables beside the graph have in common: rows that a click or the keys choose.

import { textElement } from "./dom.js";

/**
 * @param {string} text
 * @param {string} className
 */
export function cellOf(text, className) {
  const cell = textElement("td", text);
  cell.className = className;
  return cell;
}

/**
 * @param {string} key Tells the row from the others, also after the table is made anew.
 * @param {HTMLElement[]} cells
 * @param {() => void} onChoose
 */
export function choosableRow(key, cells, onChoose) {
  const row = document.createElement("tr");
  row.dataset.key = key;
  row.tabIndex = -1;
  row.append(...cells);
  row.addEventListener("click", onChoose);
  return row;
}

export class Rows {
  #body;

  /** @param {HTMLTableSectionElement} body */
  constructor(body) {
    this.#body = body;
    body.addEventListener("keydown", (event) => this.#onKey(event));
  }

  get #choosable() {
    return [...this.#body.rows].filter((row) => row.dataset.key);
  }

  /** @param {HTMLTableRowElement[]} rows */
  replace(rows) {
    const key = this.#choosable.find((row) => row === document.activeElement)?.dataset.key;
    this.#body.replaceChildren(...rows);
    const choosable = this.#choosable;
    // Tab passes over the table in one step; the arrows move within it.
    if (choosable.length) choosable[0].tabIndex = 0;
    choosable.find((row) => row.dataset.key === key)?.focus();
  }

  /** @param {string} key */
  markChosen(key) {
    for (const row of this.#choosable)
      row.setAttribute("aria-current", String(row.dataset.key === key));
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const rows = this.#choosable;
    const index = rows.findIndex((row) => row === event.target);
    if (index < 0) return;
    if (event.key === "Enter") rows[index].click();
    else if (event.key === "ArrowDown") rows[index + 1]?.focus();
    else if (event.key === "ArrowUp") rows[index - 1]?.focus();
    else return;
    event.preventDefault();
  }
}
