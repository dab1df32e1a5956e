// Long lists of numbers, in half the room of JSON's: a browser takes its time over every byte.
// A number is digits of base 32, the lowest first. All but the last have 32 added.

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const BASE = 32;

const VALUE_OF_CODE = new Uint8Array(128);
[...DIGITS].forEach((digit, value) => (VALUE_OF_CODE[digit.charCodeAt(0)] = value));

/**
 * @template {Uint32Array | Float64Array} T
 * @param {string} text
 * @param {new (length: number) => T} Numbers
 */
export function readNumbers(text, Numbers) {
  const numbers = new Numbers(text.length);
  let count = 0;
  for (let i = 0, number = 0, unit = 1; i < text.length; i++) {
    const value = VALUE_OF_CODE[text.charCodeAt(i)];
    number += (value & (BASE - 1)) * unit;
    unit *= BASE;
    if (value >= BASE) continue;
    numbers[count++] = number;
    number = 0;
    unit = 1;
  }
  return /** @type {T} */ (numbers.subarray(0, count));
}
