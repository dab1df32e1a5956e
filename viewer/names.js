// Fits a name in a box. Of a C++, Rust or Java name, the function's own name is the last to go.

/** @import { Label } from "./profile.js" */

const ELLIPSIS = "…";
const MIN_LETTERS = 3;

// Brackets in an operator's name or in an arrow are not tokens of their own, so they do not nest.
const TOKEN = /\boperator(?:\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?)|\(anonymous namespace\)|->|\w+|./gu;

/**
 * Replaces the content of each outermost pair of brackets with an ellipsis.
 * @param {string} name
 * @param {string} open
 * @param {string} close
 */
function collapse(name, open, close) {
  let result = "";
  let depth = 0;
  let previous = "";
  for (const token of name.match(TOKEN) ?? []) {
    if (token === close && depth > 0 && --depth === 0 && previous !== open) result += ELLIPSIS;
    if (depth === 0) result += token;
    if (token === open) depth++;
    previous = token;
  }
  return depth === 0 ? result : name;
}

/**
 * Ever shorter forms of a name: without parameters, template arguments, and then each scope.
 * @param {Label} label
 */
export function shorterForms({ name, kind }) {
  const separator = kind === "java" ? "." : "::";
  const withoutParameters = collapse(name, "(", ")");
  const withoutArguments = collapse(withoutParameters, "<", ">");
  const bare = withoutArguments.replace(/(?<=\S)(?<!\boperator)\(…?\)( const)?/g, "");
  const scopes = bare.split(separator);
  const unscoped = scopes.map((_, first) => scopes.slice(first).join(separator));
  return [...new Set([name, withoutParameters, withoutArguments, ...unscoped])];
}

/**
 * The first form of a name that has at most so many letters, or else the shortest.
 * @param {Label} label
 * @param {number} letters
 */
export function shortName(label, letters) {
  const forms = shorterForms(label);
  return forms.find((form) => form.length <= letters) ?? forms[forms.length - 1];
}

/**
 * The longest start of `text` that fits before an ellipsis and `ending`, or else nothing.
 * @param {string} text
 * @param {string} ending
 * @param {(text: string) => boolean} fits
 */
function cutToFit(text, ending, fits) {
  const letters = [...text];
  const cut = (/** @type {number} */ length) =>
    letters.slice(0, length).join("") + ELLIPSIS + ending;
  let fitting = 0;
  let tooLong = letters.length;
  while (tooLong - fitting > 1) {
    const middle = (fitting + tooLong) >> 1;
    if (fits(cut(middle))) fitting = middle;
    else tooLong = middle;
  }
  return fitting >= MIN_LETTERS ? cut(fitting) : "";
}

/**
 * The first form that fits, or else the start of the last.
 * @param {string[]} forms
 * @param {(text: string) => boolean} fits
 */
export function fitName(forms, fits) {
  const last = forms[forms.length - 1];
  const form = forms.find(fits);
  if (form === undefined) return cutToFit(last, "", fits);

  // A bare "run" says little, so spare room goes to the start of its class.
  const scoped = forms.at(-2) ?? "";
  const ending = `::${last}`;
  if (form !== last || !scoped.endsWith(ending)) return form;
  return cutToFit(scoped.slice(0, -ending.length), ending, fits) || form;
}
