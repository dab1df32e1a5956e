// The colours of boxes, from the style sheet's current scheme.

/** @import { Label } from "./profile.js" */

const PROPERTY_OF_KIND = new Map([
  ["all", "--group"],
  ["event", "--group"],
  ["command", "--group"],
  ["incomplete", "--incomplete"],
  ["native", "--native"],
  ["kernel", "--kernel"],
  ["java", "--java"],
  ["js", "--js"],
  ["python", "--python"],
  ["ruby", "--ruby"],
]);

const PROPERTY_OF_INLINED = new Map([
  ["native", "--inlined"],
  ["java", "--inlined-java"],
  ["js", "--inlined-js"],
]);

/** Of a runtime that has no colour of its own. */
const OTHER_RUNTIME = "--other-runtime";

const HUE_SPREAD = 7;
const LIGHTNESS_SPREAD = 4;

/**
 * A number from -1 to 1 that depends only on the text.
 * @param {string} text
 */
function scatter(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1);
  return hash / 2 ** 31;
}

export class Palette {
  #style = getComputedStyle(document.documentElement);
  /** @type {Record<string, number[]>} */
  #bases = {};
  /** @type {Map<Label, string>} */
  #fills = new Map();
  /** @type {Record<string, string>} */
  #states = {};
  /** @type {Map<number, string>} */
  #changes = new Map();

  text = this.#style.getPropertyValue("--text");
  mutedText = this.#style.getPropertyValue("--muted");
  hatch = this.#style.getPropertyValue("--hatch");
  match = this.#shade("--match", 0);

  /**
   * Shades vary by name, so that neighbours differ and a function looks the same everywhere.
   * @param {Label} label
   */
  fill(label) {
    let fill = this.#fills.get(label);
    if (!fill) {
      const property =
        (label.inlined && PROPERTY_OF_INLINED.get(label.kind)) ||
        (PROPERTY_OF_KIND.get(label.kind) ?? OTHER_RUNTIME);
      const isFrame = property !== "--group" && property !== "--incomplete";
      fill = this.#shade(property, isFrame ? scatter(label.name) : 0);
      this.#fills.set(label, fill);
    }
    return fill;
  }

  /** @param {string} name Of running, or of a kind of wait. */
  state(name) {
    return (this.#states[name] ??= this.#shade(`--state-${name}`, 0));
  }

  /** @param {number} change From -1 for what has gone to 1 for what is new. */
  change(change) {
    const percent = Math.round(100 * change);
    let fill = this.#changes.get(percent);
    if (!fill) {
      const [extreme, none] = [percent > 0 ? "--grew" : "--shrank", "--unchanged"].map((property) =>
        this.#shade(property, 0),
      );
      fill = `color-mix(in srgb, ${extreme} ${Math.abs(percent)}%, ${none})`;
      this.#changes.set(percent, fill);
    }
    return fill;
  }

  /**
   * @param {string} property
   * @param {number} shift From -1 to 1.
   */
  #shade(property, shift) {
    const [hue, saturation, lightness] = (this.#bases[property] ??= this.#style
      .getPropertyValue(property)
      .trim()
      .split(" ")
      .map(parseFloat));
    return `hsl(${hue + shift * HUE_SPREAD} ${saturation}% ${lightness + shift * LIGHTNESS_SPREAD}%)`;
  }
}
