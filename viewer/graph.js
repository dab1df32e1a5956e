// The flame graph on the page: its size, scrolling, zoom and pointer.

import { Layout } from "./layout.js";
import { Painter } from "./painter.js";
import { ROOT, endOfTrunk } from "./tree.js";

/** @import { Matches } from "./search.js" */
/** @import { Tree } from "./tree.js" */

/**
 * @typedef {object} Elements
 * @property {HTMLElement} scroller
 * @property {HTMLElement} extent As tall as all the rows.
 * @property {HTMLCanvasElement} canvas As tall as the scroller.
 */

/** @typedef {{call: number, x: number, y: number}} Hover A call, and a point in the window. */

/**
 * @typedef {object} Listeners
 * @property {(focus: number) => void} onZoom
 * @property {(hover: Hover | undefined) => void} onHover
 */

const CALLERS_KEPT_IN_VIEW = 5;

export class Graph {
  #elements;
  #listeners;
  #painter;
  #layout;
  /** @type {Matches | undefined} */
  #matches;
  /** @type {MouseEvent | undefined} */
  #pointer;
  #isPaintDue = false;

  /**
   * @param {Tree} tree
   * @param {Elements} elements
   * @param {Listeners} listeners
   */
  constructor(tree, elements, listeners) {
    const { scroller, canvas } = elements;
    this.#elements = elements;
    this.#listeners = listeners;
    this.#painter = new Painter(canvas);
    this.#layout = new Layout(tree, ROOT, 0);

    scroller.addEventListener("scroll", () => this.#paintSoon());
    canvas.addEventListener("mousemove", (event) => this.#point(event));
    canvas.addEventListener("mouseleave", () => this.#point(undefined));
    canvas.addEventListener("click", (event) => {
      const call = this.#callUnder(event);
      if (call !== undefined) this.zoom(call);
    });
    new ResizeObserver(() => this.#fitScreen()).observe(scroller);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#fitScreen());
    this.#watchPixelRatio();
    this.#fitScreen();
  }

  /**
   * Gives a call the whole width.
   * @param {number} focus
   */
  zoom(focus) {
    this.#layOut(focus);
    this.#scrollToFocus();
    // Another box may now be under the pointer, which nobody asked about.
    this.#point(undefined);
    this.#listeners.onZoom(focus);
  }

  /** @param {Matches | undefined} matches */
  highlight(matches) {
    this.#matches = matches;
    this.#paintSoon();
  }

  /** A move to another monitor changes the ratio without a resize. */
  #watchPixelRatio() {
    const onChange = () => {
      this.#fitScreen();
      this.#watchPixelRatio();
    };
    const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    query.addEventListener("change", onChange, { once: true });
  }

  #fitScreen() {
    const { scroller, extent, canvas } = this.#elements;
    this.#painter = new Painter(canvas);
    const { ratio } = this.#painter;
    canvas.width = Math.floor(extent.clientWidth * ratio);
    canvas.height = Math.floor(scroller.clientHeight * ratio);
    canvas.style.width = `${canvas.width / ratio}px`;
    canvas.style.height = `${canvas.height / ratio}px`;
    this.#layOut(this.#layout.focus);
    // Resizing cleared the canvas, which would flicker until the next frame.
    this.#paint();
  }

  /** In CSS pixels. */
  get #rowHeight() {
    return this.#painter.rowHeight / this.#painter.ratio;
  }

  /** In device pixels. */
  get #top() {
    return Math.max(0, Math.round(this.#elements.scroller.scrollTop * this.#painter.ratio));
  }

  /** @param {number} focus */
  #layOut(focus) {
    const { extent, canvas } = this.#elements;
    this.#layout = new Layout(this.#layout.tree, focus, canvas.width);
    extent.style.height = `${(this.#layout.rows.length + 1) * this.#rowHeight}px`;
  }

  /** Leaves most of the view to the focus's callees. For the root, skips a long unbranched trunk. */
  #scrollToFocus() {
    const { scroller } = this.#elements;
    const { tree, focus } = this.#layout;
    const depth = tree.depth[focus === ROOT ? endOfTrunk(tree, ROOT) : focus];
    const isNearRoot = depth * this.#rowHeight < scroller.clientHeight / 3;
    scroller.scrollTop = isNearRoot ? 0 : (depth - CALLERS_KEPT_IN_VIEW) * this.#rowHeight;
  }

  /** @param {MouseEvent} event */
  #callUnder({ clientX, clientY }) {
    const { ratio, rowHeight } = this.#painter;
    const { left, top } = this.#elements.canvas.getBoundingClientRect();
    const depth = Math.floor(((clientY - top) * ratio + this.#top) / rowHeight);
    return this.#layout.callAt((clientX - left) * ratio, depth);
  }

  /** @param {MouseEvent | undefined} pointer */
  #point(pointer) {
    this.#pointer = pointer;
    this.#paintSoon();
  }

  #paintSoon() {
    if (this.#isPaintDue) return;
    this.#isPaintDue = true;
    requestAnimationFrame(() => {
      this.#isPaintDue = false;
      this.#paint();
    });
  }

  #paint() {
    const pointer = this.#pointer;
    const call = pointer && this.#callUnder(pointer);
    const hover =
      pointer && call !== undefined ? { call, x: pointer.clientX, y: pointer.clientY } : undefined;
    this.#painter.paint({
      layout: this.#layout,
      top: this.#top,
      matches: this.#matches,
      hovered: call,
    });
    this.#elements.canvas.style.cursor = hover ? "pointer" : "";
    this.#listeners.onHover(hover);
  }
}
