import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Names come from the target: use textContent.",
}));

export default [
  { ignores: ["build/", "build-*/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["viewer/**"],
    languageOptions: { globals: globals.browser },
    rules: { "no-restricted-properties": ["error", ...markupSinks] },
  },
  { ignores: ["viewer/**"], languageOptions: { globals: globals.node } },
  // These hand functions to the page.
  { files: ["tests/browser/**"], languageOptions: { globals: globals.browser } },
];
