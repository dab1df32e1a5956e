// Numbers and names as the page shows them.

const INVISIBLE = /[\p{Control}\p{Bidi_Control}]/gu;
const TIME_UNITS = ["ns", "µs", "ms", "s"];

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
export function formatSamples(count) {
  return `${formatCount(count)} ${count === 1 ? "sample" : "samples"}`;
}

/**
 * To three digits, in the largest unit that leaves one before the point.
 * @param {number} nanoseconds
 */
export function formatTime(nanoseconds) {
  let value = nanoseconds;
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < TIME_UNITS.length; unit++) value /= 1000;
  const digits = unit && value < 999.5 ? value.toPrecision(3) : formatCount(Math.round(value));
  return `${digits} ${TIME_UNITS[unit]}`;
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
