// Draws the visible rows of a layout. It works in device pixels, so edges are sharp at any ratio.

import { growthOf } from "./comparison.js";
import { fitName, shorterForms } from "./names.js";
import { Palette } from "./palette.js";
import { labelOf, statesOf } from "./tree.js";

/** @import { Sides } from "./comparison.js" */
/** @import { Layout } from "./layout.js" */
/** @import { Label } from "./profile.js" */
/** @import { Matches } from "./search.js" */

/**
 * @typedef {object} Scene
 * @property {Layout} layout
 * @property {Sides} [sides] With these, colours show change.
 * @property {boolean} growsUp
 * @property {number} top How far the root is scrolled out of view.
 * @property {Matches} [matches]
 * @property {number} [hovered]
 */

/** @typedef {{x: number, y: number, width: number, height: number}} Box */

// In CSS pixels.
const ROW_HEIGHT = 18;
const FONT_SIZE = 11.5;
const TEXT_INSET = 4;
const MIN_WIDTH_FOR_TEXT = 26;
const MIN_WIDTH_FOR_GAP = 3;
const HATCH_PITCH = 7;
const STRIP_HEIGHT = 3;

const OPACITY = { callerOfFocus: 0.5, callerOfMatch: 0.7, unmatched: 0.22 };

/**
 * Callers of a match fade least: they show the way to matches that are too deep or thin to see.
 * @param {Scene} scene
 * @param {number} call
 */
function opacityOf({ layout, matches }, call) {
  if (matches?.labels[layout.tree.label[call]]) return 1;
  if (matches && !matches.samples[call]) return OPACITY.unmatched;
  if (call < layout.focus) return OPACITY.callerOfFocus;
  return matches ? OPACITY.callerOfMatch : 1;
}

/** Good for one pixel ratio and colour scheme. */
export class Painter {
  ratio = devicePixelRatio;
  rowHeight = Math.round(ROW_HEIGHT * this.ratio);
  #gap = Math.max(1, Math.floor(this.ratio));
  #font = `${FONT_SIZE * this.ratio}px ${getComputedStyle(document.body).fontFamily}`;
  #palette = new Palette();
  /** @type {Map<Label, string[]>} */
  #forms = new Map();
  #context;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  /** @param {Scene} scene */
  paint(scene) {
    const { layout, top } = scene;
    const { width, height } = this.#context.canvas;
    this.#context.clearRect(0, 0, width, height);
    const first = Math.floor(top / this.rowHeight);
    const end = Math.ceil((top + height) / this.rowHeight);
    for (const row of layout.rows.slice(first, end)) {
      for (const call of row) this.#paintCall(scene, call);
    }
  }

  /**
   * @param {Scene} scene
   * @param {number} call
   * @returns {Box}
   */
  #boxOf({ layout, top, growsUp }, call) {
    const [left, right] = layout.edges(call);
    const gap = right - left >= MIN_WIDTH_FOR_GAP * this.ratio ? this.#gap : 0;
    const fromRoot = layout.tree.depth[call] * this.rowHeight - top;
    return {
      x: left,
      y: growsUp ? this.#context.canvas.height - fromRoot - this.rowHeight : fromRoot,
      width: right - left - gap,
      height: this.rowHeight - this.#gap,
    };
  }

  /**
   * @param {Scene} scene
   * @param {number} call
   */
  #paintCall(scene, call) {
    const context = this.#context;
    const { tree } = scene.layout;
    const label = labelOf(tree, call);
    const box = this.#boxOf(scene, call);
    const opacity = opacityOf(scene, call);
    const isMatch = scene.matches?.labels[tree.label[call]];

    context.globalAlpha = opacity;
    context.fillStyle = isMatch ? this.#palette.match : this.#fillOf(scene, call);
    context.fillRect(box.x, box.y, box.width, box.height);
    if (label.kind === "incomplete") this.#hatch(box);
    this.#paintStates(scene, call, box);
    context.globalAlpha = 1;
    context.fillStyle =
      opacity === OPACITY.unmatched ? this.#palette.mutedText : this.#palette.text;
    const hasGone = scene.sides?.after.total[call] === 0;
    const height = box.height - (statesOf(tree).length ? this.#gap : 0);
    if (box.width >= MIN_WIDTH_FOR_TEXT * this.ratio)
      this.#writeName(label, { ...box, height }, hasGone);
    if (call === scene.hovered) this.#outline(box);
  }

  /**
   * @param {Scene} scene
   * @param {number} call
   */
  #fillOf({ layout, sides }, call) {
    if (!sides) return this.#palette.fill(labelOf(layout.tree, call));
    return this.#palette.change(growthOf(sides, call));
  }

  /**
   * A strip along the foot of the box divides it into running and each kind of wait.
   * @param {Scene} scene
   * @param {number} call
   * @param {Box} box
   */
  #paintStates({ layout: { tree } }, call, { x, y, width, height }) {
    const size = Math.round(STRIP_HEIGHT * this.ratio);
    let left = x;
    for (const { name, total } of statesOf(tree)) {
      const right = left + (width * total[call]) / tree.total[call];
      this.#context.fillStyle = this.#palette.state(name);
      this.#context.fillRect(
        Math.round(left),
        y + height - size,
        Math.round(right) - Math.round(left),
        size,
      );
      left = right;
    }
  }

  /** @param {Box} box */
  #hatch({ x, y, width, height }) {
    const context = this.#context;
    context.save();
    context.beginPath();
    context.rect(x, y, width, height);
    context.clip();
    context.beginPath();
    for (let foot = x - height; foot < x + width; foot += HATCH_PITCH * this.ratio) {
      context.moveTo(foot, y + height);
      context.lineTo(foot + height, y);
    }
    context.strokeStyle = this.#palette.hatch;
    context.lineWidth = 2 * this.ratio;
    context.stroke();
    context.restore();
  }

  /** @param {Box} box */
  #outline({ x, y, width, height }) {
    const context = this.#context;
    const line = this.#gap;
    context.globalAlpha = 1;
    context.strokeStyle = this.#palette.text;
    context.lineWidth = line;
    context.strokeRect(x + line / 2, y + line / 2, width - line, height - line);
  }

  /**
   * @param {Label} label
   * @param {Box} box
   * @param {boolean} isStruckOut
   */
  #writeName(label, { x, y, width, height }, isStruckOut) {
    const context = this.#context;
    const forms = this.#forms.get(label) ?? shorterForms(label);
    this.#forms.set(label, forms);

    const inset = TEXT_INSET * this.ratio;
    const room = width - 2 * inset;
    context.font = label.inlined ? `italic ${this.#font}` : this.#font;
    // Names run to kilobytes: measure none that has more letters than the box has pixels.
    const name = fitName(
      forms,
      (text) => text.length <= room && context.measureText(text).width <= room,
    );
    context.textBaseline = "middle";
    const middle = y + Math.ceil(height / 2);
    context.fillText(name, x + inset, middle);
    if (isStruckOut)
      context.fillRect(x + inset, middle, context.measureText(name).width, this.#gap);
  }
}
