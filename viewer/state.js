// All that the user has chosen. The page is a function of its profile and this state.

/** @import { Profile } from "./profile.js" */
/** @import { Range } from "./selection.js" */

/**
 * @typedef {object} State
 * @property {string} view One of VIEWS.
 * @property {string} side In a comparison, which of SIDES gives the widths.
 * @property {string} panel One of PANELS, or "none".
 * @property {number[]} zoom The labels on the way from the root to the call that fills the width.
 * @property {number} chosen The function to mark, or to show the callers or callees of; or -1.
 * @property {string} query
 * @property {boolean} isRegex
 * @property {Range | undefined} range
 * @property {string} pid Empty for all.
 * @property {string} tid Likewise.
 * @property {string} only Which running or waiting samples are selected; empty for all.
 * @property {string} wait The key of the row of waits that is selected; empty for all.
 * @property {boolean} hidesKernel
 * @property {boolean} hidesInterpreter
 * @property {string} sort The key of the table's sorted column, after a "-" if it is flipped.
 * @property {string} rows Which of CHANGES the table of a comparison lists.
 */

/** @typedef {(change: Partial<State>) => void} Setter */

export const VIEWS = ["icicle", "flame", "reversed", "callers", "callees", "wakers"];
export const SIDES = ["before", "after", "both"];
export const PANELS = ["functions", "waits", "source"];
export const CHANGES = ["all", "grew", "shrank", "new", "gone"];

/**
 * @param {Profile} profile
 * @returns {State}
 */
export function firstState({ amountsBefore, waits }) {
  return {
    view: "icicle",
    side: "both",
    panel: amountsBefore ? "functions" : waits ? "waits" : "none",
    zoom: [],
    chosen: -1,
    query: "",
    isRegex: false,
    range: undefined,
    pid: "",
    tid: "",
    only: "",
    wait: "",
    hidesKernel: false,
    hidesInterpreter: false,
    sort: "self",
    rows: "all",
  };
}

/**
 * Whether the view is of one function.
 * @param {string} view
 */
export function needsFunction(view) {
  return view === "callers" || view === "callees";
}

/**
 * Whether the view has the innermost frames first.
 * @param {string} view
 */
export function isReversed(view) {
  return view === "reversed" || view === "callers";
}
