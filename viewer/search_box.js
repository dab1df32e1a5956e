// The search field, what it matched, and the steps from one match to the next.

import { byId } from "./dom.js";
import { formatCount, formatPart, formatShare } from "./format.js";
import { findMatches, listMatches, matchLabels } from "./search.js";
import { ROOT } from "./tree.js";

/** @import { Label } from "./profile.js" */
/** @import { Matches } from "./search.js" */
/** @import { Sides, Tree } from "./tree.js" */

/** @typedef {{onChange: () => void, onVisit: (call: number) => void}} Listeners */

/**
 * @param {Tree} tree
 * @param {Matches} matches
 */
function describe(tree, { samples, weight }) {
  return samples[ROOT] ? `Matched ${formatPart(tree, samples[ROOT], weight[ROOT])}` : "No matches";
}

/**
 * @param {Sides} sides
 * @param {boolean[]} labels
 */
function describeSides({ before, after }, labels) {
  const [was, is] = [before, after].map((tree) => findMatches(tree, labels).weight[ROOT]);
  if (!was && !is) return "No matches";
  const shares = [formatShare(was, before.total[ROOT]), formatShare(is, after.total[ROOT])];
  return `Matched ${shares[0]} before, ${shares[1]} after`;
}

export class SearchBox {
  field = byId("search", HTMLInputElement);
  /** @type {boolean[] | undefined} Whether each label matches the query. */
  queried;
  /** @type {boolean[] | undefined} The labels of a function that stands in for the query. */
  #picked;
  #isInvalid = false;
  #regex = byId("regex", HTMLInputElement);
  #position = byId("position", HTMLOutputElement);
  #buttons = ["previous", "next"].map((id) => byId(id, HTMLButtonElement));
  /** @type {{tree: Tree, matches: Matches, calls?: number[], index?: number} | undefined} */
  #found;
  #labels;
  #listeners;

  /**
   * @param {Label[]} labels
   * @param {Listeners} listeners
   */
  constructor(labels, listeners) {
    this.#labels = labels;
    this.#listeners = listeners;
    this.field.addEventListener("input", () => this.#readQuery());
    this.#regex.addEventListener("change", () => this.#readQuery());
    this.field.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
    this.#buttons.forEach((button, isNext) => {
      button.addEventListener("click", () => this.step(isNext ? 1 : -1));
    });
  }

  get isActive() {
    return Boolean(this.field.value || this.#picked);
  }

  clear() {
    this.field.value = "";
    this.#readQuery();
  }

  /** @param {boolean[]} labels */
  pick(labels) {
    this.#picked = labels;
  }

  /**
   * Searches a tree, and shows how much matched.
   * @param {Tree} tree
   * @param {Sides | undefined} sides
   */
  run(tree, sides) {
    const labels = this.#picked ?? this.queried;
    const matches = labels && findMatches(tree, labels);
    this.#found = matches?.samples[ROOT] ? { tree, matches } : undefined;
    const status = byId("matches", HTMLOutputElement);
    status.classList.toggle("error", !matches && this.#isInvalid);
    if (matches) status.value = sides ? describeSides(sides, labels) : describe(tree, matches);
    else status.value = this.#isInvalid ? "Invalid regular expression" : "";
    this.#position.value = "";
    for (const button of this.#buttons) button.disabled = !this.#found;
    return matches;
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const found = this.#found;
    if (!found) return;
    const calls = (found.calls ??= listMatches(found.tree, found.matches));
    const from = found.index ?? (direction > 0 ? -1 : 0);
    found.index = (from + direction + calls.length) % calls.length;
    this.#position.value = `${formatCount(found.index + 1)} of ${formatCount(calls.length)}`;
    this.#listeners.onVisit(calls[found.index]);
  }

  #readQuery() {
    const query = this.field.value;
    this.queried = this.#picked = undefined;
    this.#isInvalid = false;
    try {
      if (query) this.queried = matchLabels(this.#labels, query, this.#regex.checked);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.#isInvalid = true;
    }
    this.#listeners.onChange();
  }
}
