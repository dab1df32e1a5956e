// Numbers and names as the page shows them.

/** @import { Measure } from "./profile.js" */

/** @typedef {{measure: Measure | undefined}} Measured A profile or a tree. */

const INVISIBLE = /[\p{Control}\p{Bidi_Control}]/gu;
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const WEIGHT_PER_SAMPLE = 1000;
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

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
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
  if (!amount) return "0";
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
 * A weight for a column: in its unit, or as a number of average samples.
 * @param {Measured} measured
 * @param {number} weight
 */
export function formatQuantity({ measure }, weight) {
  return measure
    ? formatWeight(measure, weight)
    : formatCount(Math.round(weight / WEIGHT_PER_SAMPLE));
}

/**
 * What a column of amounts is called.
 * @param {Measured} measured
 */
export function amountTitle({ measure }) {
  if (!measure) return "Samples";
  const noun = measure.unit === "nanoseconds" ? "time" : measure.event;
  // A column has room for one word.
  const word = /^\S+$/.test(measure.verb) ? measure.verb : noun;
  return word[0].toUpperCase() + word.slice(1);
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
 * @param {number} change
 * @param {string} size Its absolute value, as text. One that reads as 0 gets no sign.
 */
export function withSign(change, size) {
  return /[1-9]/.test(size) ? `${change > 0 ? "+" : "−"}${size}` : size;
}

/**
 * A weight for a sentence.
 * @param {Measured} measured
 * @param {number} weight
 */
export function formatAmountOfWeight({ measure }, weight) {
  if (!measure) return formatSamples(Math.round(weight / WEIGHT_PER_SAMPLE));
  const word = measure.verb || (measure.unit === "count" ? measure.event : "");
  return `${formatWeight(measure, weight)} ${word}`.trim();
}

/**
 * The number of samples tells how far a periodic weight can be trusted.
 * @param {Measured} measured
 * @param {number} samples
 * @param {number} weight
 */
export function formatAmount({ measure }, samples, weight) {
  if (!measure) return formatSamples(samples);
  const amount = formatAmountOfWeight({ measure }, weight);
  return measure.verb ? amount : `${amount}, ${formatSamples(samples)}`;
}

/**
 * @param {Measured & {whole: number}} tree
 * @param {number} samples
 * @param {number} weight
 */
export function formatPart(tree, samples, weight) {
  return `${formatShare(weight, tree.whole)} (${formatAmount(tree, samples, weight)})`;
}
