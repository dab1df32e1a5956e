// The flame graph on the page: its size, scrolling, zoom, pointer and cursor.

import { byId, onScreenChange } from "./dom.js";
import { Layout } from "./layout.js";
import { Painter } from "./painter.js";
import { ROOT, endOfTrunk, widestCallee } from "./tree.js";

/** @import { Sides } from "./comparison.js" */
/** @import { Matches } from "./search.js" */
/** @import { Tree } from "./tree.js" */

/** @typedef {{call: number, x: number, y: number}} Hover A call, and a point in the window. */

/**
 * @typedef {object} View
 * @property {Tree} tree
 * @property {Sides} [sides] Of a comparison. They have the shape of the tree.
 * @property {boolean} growsUp
 */

/**
 * @typedef {object} Listeners
 * @property {(view: View, call: number) => void} onZoom Asks for a zoom.
 * @property {(view: View, hover: Hover | undefined) => void} onHover
 */

const CALLERS_KEPT_IN_VIEW = 5;

export class Graph {
  scroller = byId("graph", HTMLElement);
  /** As tall as all the rows. */
  #extent = byId("extent", HTMLElement);
  /** As tall as the scroller. */
  #canvas = byId("canvas", HTMLCanvasElement);
  #painter = new Painter(this.#canvas);
  #view;
  #listeners;
  #layout;
  /** @type {Matches | undefined} */
  #matches;
  /** @type {MouseEvent | undefined} */
  #pointer;
  /** @type {number | undefined} The call that the arrow keys have reached. */
  #cursor;
  /** How far the root is scrolled out of view, in CSS pixels. A resize keeps it. */
  #offset = 0;
  #isPaintDue = false;

  /**
   * @param {View} view
   * @param {Listeners} listeners
   */
  constructor(view, listeners) {
    this.#view = view;
    this.#listeners = listeners;
    this.#layout = new Layout(view.tree, ROOT, 0);

    this.scroller.addEventListener("scroll", () => this.#noteScroll());
    this.scroller.addEventListener("keydown", (event) => this.#onKey(event));
    this.scroller.addEventListener("blur", () => this.#point(this.#pointer));
    this.#canvas.addEventListener("mousemove", (event) => this.#point(event));
    this.#canvas.addEventListener("mouseleave", () => this.#point(undefined));
    this.#canvas.addEventListener("click", (event) => {
      const call = this.#callUnder(event);
      if (call !== undefined) listeners.onZoom(this.#view, call);
    });
    onScreenChange(this.scroller, () => this.#fitScreen());
    this.#fitScreen();
  }

  get focus() {
    return this.#layout.focus;
  }

  /**
   * @param {View} view
   * @param {number} focus The call that gets the whole width.
   */
  show(view, focus) {
    this.#view = view;
    this.#matches = undefined;
    this.#layOut(focus);
    this.#scrollToFocus();
    // Another box may now be under the pointer, which nobody asked about.
    this.#point(undefined);
  }

  /** @param {Matches | undefined} matches */
  highlight(matches) {
    this.#matches = matches;
    this.#paintSoon();
  }

  #fitScreen() {
    const canvas = this.#canvas;
    this.#painter = new Painter(canvas);
    const { ratio } = this.#painter;
    canvas.width = Math.floor(this.#extent.clientWidth * ratio);
    canvas.height = Math.floor(this.scroller.clientHeight * ratio);
    canvas.style.width = `${canvas.width / ratio}px`;
    canvas.style.height = `${canvas.height / ratio}px`;
    this.#layOut(this.focus);
    this.#scrollTo(this.#offset);
    // Resizing cleared the canvas, which would flicker until the next frame.
    this.#paint();
  }

  /** In CSS pixels. */
  get #rowHeight() {
    return this.#painter.rowHeight / this.#painter.ratio;
  }

  /** The offset, in device pixels. */
  get #top() {
    return Math.round(this.#offset * this.#painter.ratio);
  }

  /** @param {number} focus */
  #layOut(focus) {
    this.#layout = new Layout(this.#view.tree, focus, this.#canvas.width);
    this.#extent.style.height = `${(this.#layout.rows.length + 1) * this.#rowHeight}px`;
  }

  /**
   * Turns an offset into a scroll position, and back.
   * @param {number} distance
   */
  #flip(distance) {
    const { scrollHeight, clientHeight } = this.scroller;
    return this.#view.growsUp ? scrollHeight - clientHeight - distance : distance;
  }

  #noteScroll() {
    this.#offset = Math.max(0, this.#flip(this.scroller.scrollTop));
    this.#paintSoon();
  }

  /** @param {number} offset */
  #scrollTo(offset) {
    this.scroller.scrollTop = this.#flip(offset);
    this.#noteScroll();
  }

  /** Leaves most of the view to the focus's callees. For the root, skips a long unbranched trunk. */
  #scrollToFocus() {
    const { tree, focus } = this.#layout;
    const depth = tree.depth[focus === ROOT ? endOfTrunk(tree, ROOT) : focus];
    const isNearRoot = depth * this.#rowHeight < this.scroller.clientHeight / 3;
    this.#scrollTo(isNearRoot ? 0 : (depth - CALLERS_KEPT_IN_VIEW) * this.#rowHeight);
  }

  /** @param {MouseEvent} event */
  #callUnder({ clientX, clientY }) {
    const { ratio, rowHeight } = this.#painter;
    const { left, top, bottom } = this.#canvas.getBoundingClientRect();
    const fromRoot = this.#view.growsUp ? bottom - clientY : clientY - top;
    const depth = Math.floor((fromRoot * ratio + this.#top) / rowHeight);
    return this.#layout.callAt((clientX - left) * ratio, depth);
  }

  /** @param {MouseEvent | undefined} pointer */
  #point(pointer) {
    this.#pointer = pointer;
    this.#cursor = undefined;
    this.#paintSoon();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const view = this.#view;
    const call = this.#cursor ?? this.focus;
    if (event.key === "Enter") this.#listeners.onZoom(view, call);
    else if (event.key === "Backspace") this.#listeners.onZoom(view, view.tree.parent[this.focus]);
    else if (event.key.startsWith("Arrow")) this.#moveCursor(this.#neighbour(call, event.key));
    else return;
    event.preventDefault();
  }

  /**
   * The box that an arrow leads to, or else the same.
   * @param {number} call
   * @param {string} key
   */
  #neighbour(call, key) {
    const { tree, rows } = this.#layout;
    const depth = tree.depth[call];
    if (key === "ArrowLeft" || key === "ArrowRight") {
      return rows[depth][rows[depth].indexOf(call) + (key === "ArrowLeft" ? -1 : 1)] ?? call;
    }
    if ((key === "ArrowDown") === this.#view.growsUp) return tree.parent[call];
    const callee = call < this.focus ? rows[depth + 1][0] : widestCallee(tree, call);
    return callee && rows[depth + 1]?.includes(callee) ? callee : call;
  }

  /** @param {number} call */
  #moveCursor(call) {
    const near = this.#view.tree.depth[call] * this.#rowHeight;
    const least = near + this.#rowHeight - this.scroller.clientHeight;
    this.#pointer = undefined;
    this.#cursor = call;
    this.#scrollTo(Math.max(least, Math.min(near, this.#offset)));
  }

  #paintSoon() {
    if (this.#isPaintDue) return;
    this.#isPaintDue = true;
    requestAnimationFrame(() => {
      this.#isPaintDue = false;
      this.#paint();
    });
  }

  /** @returns {Hover | undefined} */
  #hover() {
    const pointer = this.#pointer;
    const call = pointer ? this.#callUnder(pointer) : this.#cursor;
    if (call === undefined) return undefined;
    if (pointer) return { call, x: pointer.clientX, y: pointer.clientY };
    const { left, top, bottom } = this.#canvas.getBoundingClientRect();
    const fromRoot = (this.#view.tree.depth[call] + 0.5) * this.#rowHeight - this.#offset;
    const x = left + this.#layout.edges(call)[0] / this.#painter.ratio;
    return { call, x, y: this.#view.growsUp ? bottom - fromRoot : top + fromRoot };
  }

  #paint() {
    const hover = this.#hover();
    this.#painter.paint({
      layout: this.#layout,
      sides: this.#view.sides,
      growsUp: this.#view.growsUp,
      top: this.#top,
      matches: this.#matches,
      hovered: hover?.call,
    });
    this.#canvas.style.cursor = hover && this.#pointer ? "pointer" : "";
    this.#listeners.onHover(this.#view, hover);
  }
}
