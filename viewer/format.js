// Numbers and names as the page shows them.

import { ROOT } from "./tree.js";

/** @import { Measure } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

const INVISIBLE = /[\p{Control}\p{Bidi_Control}]/gu;
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const SIZE_UNITS = ["B", "kB", "MB", "GB"];

/**
 * Spells out characters that would not show, or would reorder the text around them.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(INVISIBLE, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count */
function formatSamples(count) {
  return `${formatCount(count)} ${count === 1 ? "sample" : "samples"}`;
}

/**
 * To three digits, in the largest unit that leaves one before the point.
 * @param {number} amount
 * @param {string[]} units Each is a thousand times the one before.
 */
function formatScaled(amount, units) {
  let value = amount;
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  const digits = unit && value < 999.5 ? value.toPrecision(3) : formatCount(Math.round(value));
  return `${digits} ${units[unit]}`;
}

/**
 * @param {Measure} measure
 * @param {number} weight
 */
export function formatWeight({ unit }, weight) {
  if (unit === "nanoseconds") return formatScaled(weight, TIME_UNITS);
  return unit === "bytes" ? formatScaled(weight, SIZE_UNITS) : formatCount(Math.round(weight));
}

/**
 * What a column of amounts is called.
 * @param {Tree} tree
 */
export function amountTitle({ measure }) {
  return measure ? measure.verb[0].toUpperCase() + measure.verb.slice(1) : "Samples";
}

/**
 * A percentage that rounds neither some to none nor most to all.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.01) return "<0.01%";
  if (percent > 99.99 && part < whole) return ">99.99%";
  return `${percent.toFixed(2)}%`;
}

/**
 * A time on an axis, in full, and in the unit that suits the axis.
 * @param {number} nanoseconds
 * @param {number} span
 */
export function formatInstant(nanoseconds, span) {
  const unit = Math.min(TIME_UNITS.length - 1, Math.floor(Math.log10(span) / 3));
  return `${Number((nanoseconds / 1000 ** unit).toFixed(4))} ${TIME_UNITS[unit]}`;
}

/**
 * A difference of two shares, in percentage points.
 * @param {number} change From -1 to 1.
 */
export function formatChange(change) {
  const points = Math.abs(100 * change).toFixed(2);
  return Number(points) ? `${change > 0 ? "+" : "−"}${points}` : points;
}

/**
 * @param {Tree} tree
 * @param {number} samples
 * @param {number} weight
 */
export function formatAmount({ measure }, samples, weight) {
  return measure ? `${formatWeight(measure, weight)} ${measure.verb}` : formatSamples(samples);
}

/**
 * @param {Tree} tree
 * @param {number} samples
 * @param {number} weight
 */
export function formatPart(tree, samples, weight) {
  return `${formatShare(weight, tree.total[ROOT])} (${formatAmount(tree, samples, weight)})`;
}
