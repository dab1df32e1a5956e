// All that is known of the call under the pointer or the cursor.

import { describeChange } from "./comparison.js";
import { byId, textElement } from "./dom.js";
import { amountTitle, formatCount, formatShare, formatWeight } from "./format.js";
import { linesOf } from "./lines.js";
import { labelOf, statesOf, tracesOf } from "./tree.js";
import { titleOfState, wakersOf } from "./waits.js";
import { describeWaker } from "./waits_panel.js";

/** @import { Hover, View } from "./graph.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

const POINTER_GAP = 14;
const WINDOW_MARGIN = 8;
const MOST_LINES = 4;
const MOST_WAKERS = 3;

/** A runtime's frames are described by its language. */
const DESCRIPTION_OF_KIND = new Map([
  ["all", ""],
  ["event", "event"],
  ["command", "thread"],
  ["incomplete", "the outer frames of these stacks are missing"],
  ["native", "native"],
  ["kernel", "kernel"],
]);

/** @type {{view: View, call: number} | undefined} Finding lines takes too long for every move. */
let described;

/**
 * @param {Tree} tree
 * @param {number} samples
 * @param {number} weight
 */
function formatWithShare(tree, samples, weight) {
  const amount = tree.measure ? formatWeight(tree.measure, weight) : formatCount(samples);
  return `${amount} (${formatShare(weight, tree.whole)})`;
}

/**
 * @param {View} view
 * @param {number} call
 */
function amountsOf({ tree, sides }, call) {
  const total = (/** @type {Tree} */ side) =>
    formatWithShare(side, side.totalSamples[call], side.total[call]);
  if (sides) {
    return [
      ["Before", total(sides.before)],
      ["After", total(sides.after)],
      ["Change", describeChange(sides, sides.before.total[call], sides.after.total[call])],
    ];
  }
  // Where a reversed stack ends is not where it ran.
  const self = formatWithShare(tree, tree.selfSamples[call], tree.self[call]);
  return [
    [amountTitle(tree), total(tree)],
    ["Self", tree.restOfTrace ? "" : self],
    ["Samples", tree.measure && !tree.measure.verb ? formatCount(tree.totalSamples[call]) : ""],
  ];
}

/**
 * How the call's time divides into running and waiting, and who ended the waits.
 * @param {Profile} profile
 * @param {Tree} tree
 * @param {number} call
 */
function waitsOf(profile, tree, call) {
  const { waits, measure } = profile;
  if (!waits) return [];
  const shareOf = (/** @type {number} */ weight) => formatShare(weight, tree.total[call]);
  const states = statesOf(tree)
    .filter(({ total }) => total[call])
    .sort((a, b) => b.total[call] - a.total[call])
    .map(({ name, total }) => [
      titleOfState(name),
      `${shareOf(total[call])} of it${measure ? `, ${formatWeight(measure, total[call])}` : ""}`,
    ]);
  const wakers = wakersOf(profile, waits, tree.amounts, tracesOf(tree, call))
    .slice(0, MOST_WAKERS)
    .map((waker) => `${describeWaker(profile, waker)}, ${shareOf(waker.weight)}`);
  return [...states, ["Woken by", wakers.join("\n")]];
}

/**
 * @param {Tree} tree
 * @param {number} call
 */
function describeLines(tree, call) {
  const lines = linesOf(tree, call);
  if (lines.length < 2) return ["Line", lines.map(([line]) => line).join()];
  const shown = lines
    .slice(0, MOST_LINES)
    .map(([line, weight]) => `${line} (${formatShare(weight, tree.total[call])})`);
  const rest = lines.length - shown.length;
  return ["Lines", shown.join(", ") + (rest ? ` and ${rest} more` : "")];
}

/**
 * @param {Profile} profile
 * @param {View} view
 * @param {number} call
 */
function describe(profile, view, call) {
  const { name, module, file, kind, inlined } = labelOf(view.tree, call);
  const description = DESCRIPTION_OF_KIND.get(kind) ?? profile.languages.get(kind);
  const facts = [
    ...amountsOf(view, call),
    ...waitsOf(profile, view.tree, call),
    ["Kind", description + (inlined ? ", inlined" : "")],
    ["Module", module],
    ["File", file],
    describeLines(view.tree, call),
  ].filter(([, value]) => value);
  byId("tooltip-name", HTMLElement).textContent = name;
  byId("tooltip-facts", HTMLElement).replaceChildren(
    ...facts.flatMap(([term, value]) => [textElement("dt", term), textElement("dd", value)]),
  );
  described = { view, call };
}

/**
 * Along one axis: after the pointer if there is room, or else before it.
 * @param {number} pointer
 * @param {number} size
 * @param {number} windowSize
 */
function placeBeside(pointer, size, windowSize) {
  const after = pointer + POINTER_GAP;
  if (after + size <= windowSize - WINDOW_MARGIN) return after;
  return Math.max(WINDOW_MARGIN, pointer - POINTER_GAP - size);
}

/**
 * @param {Profile} profile
 * @param {View} view
 * @param {Hover | undefined} hover
 */
export function updateTooltip(profile, view, hover) {
  const tooltip = byId("tooltip", HTMLElement);
  tooltip.hidden = !hover;
  if (!hover) return;

  if (described?.view !== view || described.call !== hover.call)
    describe(profile, view, hover.call);
  const x = placeBeside(hover.x, tooltip.offsetWidth, innerWidth);
  const y = placeBeside(hover.y, tooltip.offsetHeight, innerHeight);
  tooltip.style.translate = `${x}px ${y}px`;
}
