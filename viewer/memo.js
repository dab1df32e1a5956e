// Spares the page the work that a change of state does not affect.

/**
 * Returns a function that calls `compute` only when an argument is not the same as last time.
 * @template {unknown[]} A
 * @template R
 * @param {(...inputs: A) => R} compute
 * @returns {(...inputs: A) => R}
 */
export function memo(compute) {
  /** @type {{inputs: A, result: R} | undefined} */
  let last;
  return (...inputs) => {
    if (!last || last.inputs.some((input, i) => input !== inputs[i])) {
      last = { inputs, result: compute(...inputs) };
    }
    return last.result;
  };
}
