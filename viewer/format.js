// Numbers and names as the page shows them.

const INVISIBLE = /[\p{Control}\p{Bidi_Control}]/gu;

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
