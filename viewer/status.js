// The line above the graph, which says what the graph shows.

import { describeBoth } from "./comparison.js";
import { byId } from "./dom.js";
import { formatAmount, formatCount, formatPart } from "./format.js";
import { ROOT, labelOf } from "./tree.js";

/** @import { View } from "./graph.js" */
/** @import { Profile } from "./profile.js" */
/** @import { State } from "./state.js" */

/**
 * @param {View} view
 * @param {number} call
 * @param {boolean} isWhole Whether the call has all the selected samples, so that a share is no news.
 */
function describeAmount({ tree, sides }, call, isWhole) {
  if (!sides)
    return (isWhole ? formatAmount : formatPart)(tree, tree.totalSamples[call], tree.total[call]);
  const terms = { ...sides, byShares: sides.byShares && !isWhole };
  return describeBoth(terms, sides.before.total[call], sides.after.total[call]);
}

/**
 * @param {Profile} profile
 * @param {State} state
 */
function nameView({ labels }, { view, chosen }) {
  if (view === "callers") return `Callers of ${labels[chosen].name}: `;
  if (view === "callees") return `Callees of ${labels[chosen].name}: `;
  return view === "wakers" ? "Stacks that ended waits: " : "";
}

/**
 * @param {Profile} profile
 * @param {State} state
 * @param {View} view
 * @param {number} focus
 */
export function showStatus(profile, state, view, focus) {
  const { tree } = view;
  const name = nameView(profile, state);
  byId("zoom", HTMLOutputElement).value =
    name +
    describeAmount(view, focus, focus === ROOT && !name) +
    (focus === ROOT ? "" : ` in ${labelOf(tree, focus).name}`) +
    (tree.frameLimit < Infinity
      ? `; only the innermost ${formatCount(tree.frameLimit)} frames`
      : "");
  byId("reset", HTMLButtonElement).disabled = focus === ROOT;

  const unselected = byId("unselected", HTMLElement);
  unselected.hidden = tree.total[ROOT] > 0;
  unselected.textContent =
    state.view === "wakers"
      ? "No wait in this selection has a waker."
      : "No samples are in this selection.";

  const { waits, labels, stacks } = profile;
  const group = waits?.groups.find(({ key }) => key === state.wait);
  const button = byId("wait", HTMLButtonElement);
  button.hidden = !group;
  if (group)
    button.textContent = `${waits?.names[group.kind]} in ${labels[stacks.sites.label[group.site]].name}`;
}
