// The search field, what it matched, and the steps from one match to the next.

import { describeBoth } from "./comparison.js";
import { byId } from "./dom.js";
import { formatCount, formatPart } from "./format.js";
import { findMatches } from "./search.js";
import { ROOT } from "./tree.js";

/** @import { View } from "./graph.js" */
/** @import { Matches, Stop } from "./search.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} Listeners
 * @property {(query: string, isRegex: boolean) => void} onQuery
 * @property {() => Stop[]} listStops Returns the same array for as long as it is right.
 * @property {(zoom: number[]) => void} onVisit
 */

/**
 * @param {View} view
 * @param {Matches} matches
 */
function describe({ tree, sides }, { labels, samples, weight }) {
  if (!sides) {
    return samples[ROOT]
      ? `Matched ${formatPart(tree, samples[ROOT], weight[ROOT])}`
      : "No matches";
  }
  const [was, is] = [sides.before, sides.after].map(
    (side) => findMatches(side, labels).weight[ROOT],
  );
  return was || is ? `Matched ${describeBoth(sides, was, is)}` : "No matches";
}

export class SearchBox {
  field = byId("search", HTMLInputElement);
  #regex = byId("regex", HTMLInputElement);
  #position = byId("position", HTMLOutputElement);
  #buttons = ["previous", "next"].map((id) => byId(id, HTMLButtonElement));
  /** @type {{stops: Stop[], index: number} | undefined} */
  #visited;
  #listeners;

  /** @param {Listeners} listeners */
  constructor(listeners) {
    this.#listeners = listeners;
    const report = () => listeners.onQuery(this.field.value, this.#regex.checked);
    this.field.addEventListener("input", report);
    this.#regex.addEventListener("change", report);
    this.field.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
    this.#buttons.forEach((button, isNext) => {
      button.addEventListener("click", () => this.step(isNext ? 1 : -1));
    });
  }

  /**
   * @param {State} state
   * @param {View} view
   * @param {Matches | undefined} matches
   */
  show({ query, isRegex }, view, matches) {
    if (this.field.value !== query) this.field.value = query;
    this.#regex.checked = isRegex;
    const isInvalid = query !== "" && !matches;
    const status = byId("matches", HTMLOutputElement);
    status.classList.toggle("error", isInvalid);
    if (matches) status.value = describe(view, matches);
    else status.value = isInvalid ? "Invalid regular expression" : "";
    this.#position.value = "";
    for (const button of this.#buttons) button.disabled = !matches?.samples[ROOT];
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const stops = this.#listeners.listStops();
    if (!stops.length) return;
    const from = this.#visited?.stops === stops ? this.#visited.index : direction > 0 ? -1 : 0;
    const index = (from + direction + stops.length) % stops.length;
    this.#visited = { stops, index };
    this.#listeners.onVisit(stops[index].path());
    this.#position.value = `${formatCount(index + 1)} of ${formatCount(stops.length)}`;
  }
}
