// All that is known of the call under the pointer.

import { byId, textElement } from "./dom.js";
import { formatCount, formatShare, formatTime } from "./format.js";
import { ROOT, labelOf } from "./tree.js";

/** @import { Hover } from "./graph.js" */
/** @import { Kind } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

const POINTER_GAP = 14;
const WINDOW_MARGIN = 8;

/** @type {Record<Kind, string>} */
const DESCRIPTION_OF_KIND = {
  all: "",
  event: "event",
  command: "thread",
  incomplete: "the outer frames of these stacks are missing",
  native: "native",
  kernel: "kernel",
  java: "Java",
  js: "JavaScript",
  python: "Python",
  ruby: "Ruby",
};

/**
 * @param {Tree} tree
 * @param {number} call
 */
function factsOf(tree, call) {
  const { module, file, kind, inlined } = labelOf(tree, call);
  const amount = (/** @type {number} */ samples, /** @type {number} */ weight) =>
    `${tree.offCpu ? formatTime(weight) : formatCount(samples)} (${formatShare(weight, tree.total[ROOT])})`;
  return [
    [tree.offCpu ? "Blocked" : "Samples", amount(tree.totalSamples[call], tree.total[call])],
    ["Self", amount(tree.selfSamples[call], tree.self[call])],
    ["Kind", DESCRIPTION_OF_KIND[kind] + (inlined ? ", inlined" : "")],
    ["Module", module],
    ["File", file],
  ].filter(([, value]) => value);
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
 * @param {Tree} tree
 * @param {Hover | undefined} hover
 */
export function updateTooltip(tree, hover) {
  const tooltip = byId("tooltip", HTMLElement);
  tooltip.hidden = !hover;
  if (!hover) return;

  byId("tooltip-name", HTMLElement).textContent = labelOf(tree, hover.call).name;
  byId("tooltip-facts", HTMLElement).replaceChildren(
    ...factsOf(tree, hover.call).flatMap(([term, value]) => [
      textElement("dt", term),
      textElement("dd", value),
    ]),
  );
  const x = placeBeside(hover.x, tooltip.offsetWidth, innerWidth);
  const y = placeBeside(hover.y, tooltip.offsetHeight, innerHeight);
  tooltip.style.translate = `${x}px ${y}px`;
}
