// The chart of samples over time, in which a range is selected.

import { byId, onScreenChange } from "./dom.js";
import { formatInstant } from "./format.js";

/** @import { Timeline } from "./profile.js" */
/** @import { Range } from "./selection.js" */

/** @typedef {Range & {left: number, right: number, sum: number}} Bar */

// In CSS pixels.
const LEAST_BAR_WIDTH = 4;
const LEAST_DRAG = 3;
const LEAST_TICK_DISTANCE = 90;
const AXIS_HEIGHT = 15;

// With fewer, the chart would show the beat of the sampling and not the load.
const LEAST_SAMPLES_PER_BAR = 8;
const LEAST_BARS = 40;
const KEY_STEPS = 20;
const UNSELECTED_OPACITY = 0.4;

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/**
 * The first of 1, 2, 5, 10, 20... that is enough.
 * @param {number} least
 */
function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
}

export class TimelineChart {
  #canvas = byId("activity", HTMLCanvasElement);
  #context = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
  /** @type {Float64Array} */
  #activity = new Float64Array();
  /** @type {Float64Array | undefined} */
  #matched;
  /** @type {Range | undefined} */
  #range;
  /** @type {number | undefined} Where a drag began. */
  #anchor;
  #timeline;
  #slots;
  #onSelect;

  /**
   * @param {Timeline} timeline
   * @param {(range: Range | undefined) => void} onSelect
   */
  constructor(timeline, onSelect) {
    const canvas = this.#canvas;
    this.#timeline = timeline;
    this.#slots = timeline.ends.length;
    this.#onSelect = onSelect;
    byId("timeline", HTMLElement).hidden = false;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#anchor = event.offsetX;
    });
    canvas.addEventListener("pointermove", (event) => this.#dragTo(event.offsetX));
    canvas.addEventListener("pointerup", (event) => this.#drop(event.offsetX));
    canvas.addEventListener("pointercancel", () => this.#drop(this.#anchor ?? 0));
    canvas.addEventListener("keydown", (event) => this.#onKey(event));
    byId("range", HTMLButtonElement).addEventListener("click", () => this.select(undefined));
    onScreenChange(canvas, () => this.#paint());
  }

  /**
   * @param {Float64Array} activity By slot.
   * @param {Float64Array} [matched] The part of it that a search has found.
   */
  show(activity, matched) {
    this.#matched = matched;
    this.#activity = activity;
    this.#paint();
  }

  /** @param {Range | undefined} range */
  select(range) {
    this.#preview(range);
    this.#onSelect(range);
  }

  /** @param {Range | undefined} range */
  #preview(range) {
    const { slotNs } = this.#timeline;
    const button = byId("range", HTMLButtonElement);
    const time = (/** @type {number} */ slot) => formatInstant(slot * slotNs, this.#slots * slotNs);
    this.#range = range;
    button.hidden = !range;
    if (range) button.textContent = `${time(range.first)} – ${time(range.end)}`;
    this.#paint();
  }

  /** @param {number} x */
  #dragTo(x) {
    if (this.#anchor === undefined) return;
    const [left, right] = [Math.min(x, this.#anchor), Math.max(x, this.#anchor)];
    const scale = this.#slots / this.#canvas.clientWidth;
    const first = clamp(Math.floor(left * scale), 0, this.#slots - 1);
    const end = clamp(Math.ceil(right * scale), first + 1, this.#slots);
    this.#preview(right - left < LEAST_DRAG ? undefined : { first, end });
  }

  /** @param {number} x */
  #drop(x) {
    if (this.#anchor === undefined) return;
    this.#dragTo(x);
    this.#anchor = undefined;
    this.#onSelect(this.#range);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey || event.metaKey) return;
    event.preventDefault();
    const step = Math.ceil(this.#slots / KEY_STEPS);
    if (!this.#range) return this.select({ first: 0, end: step });
    const { first, end } = this.#range;
    if (event.shiftKey) {
      return this.select({ first, end: clamp(end + direction * step, first + 1, this.#slots) });
    }
    const shift = clamp(direction * step, -first, this.#slots - end);
    return this.select({ first: first + shift, end: end + shift });
  }

  #paint() {
    const canvas = this.#canvas;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = this.#context;
    const style = getComputedStyle(canvas);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.fillStyle = style.getPropertyValue("--muted");
    context.font = `10.5px ${style.fontFamily}`;
    this.#paintAxis(width, height);
    const bars = this.#barsOf(this.#activity, width);
    const scale = (height - AXIS_HEIGHT - 3) / Math.max(...bars.map((bar) => bar.sum));
    context.fillStyle = `hsl(${style.getPropertyValue(this.#matched ? "--group" : "--native")})`;
    this.#paintBars(bars, scale, height - AXIS_HEIGHT);
    context.fillStyle = `hsl(${style.getPropertyValue("--match")})`;
    if (this.#matched)
      this.#paintBars(this.#barsOf(this.#matched, width), scale, height - AXIS_HEIGHT);
    context.fillStyle = style.getPropertyValue("--accent");
    if (this.#range) this.#paintRange(this.#range, width, height - AXIS_HEIGHT);
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  #paintAxis(width, height) {
    const span = this.#slots * this.#timeline.slotNs;
    const tick = roundUp(Math.max(1, (span * LEAST_TICK_DISTANCE) / width));
    for (let time = 0; time < span; time += tick) {
      const x = Math.round((time / span) * width);
      const text = formatInstant(time, span);
      if (x + 4 + this.#context.measureText(text).width > width) break;
      this.#context.fillRect(x, height - AXIS_HEIGHT, 1, 5);
      this.#context.fillText(text, x + 4, height - 3);
    }
  }

  /**
   * @param {Float64Array} activity
   * @param {number} width
   * @returns {Bar[]}
   */
  #barsOf(activity, width) {
    const filled = Math.max(LEAST_BARS, this.#timeline.traces.length / LEAST_SAMPLES_PER_BAR);
    const slotsPerBar = Math.ceil(this.#slots / Math.min(width / LEAST_BAR_WIDTH, filled));
    const bars = [];
    for (let first = 0; first < activity.length; first += slotsPerBar) {
      const end = Math.min(first + slotsPerBar, activity.length);
      const [left, right] = [first, end].map((slot) => Math.round((slot * width) / this.#slots));
      const sum = activity.subarray(first, end).reduce((a, b) => a + b);
      if (sum) bars.push({ first, end, left, right, sum });
    }
    return bars;
  }

  /**
   * @param {Bar[]} bars
   * @param {number} scale
   * @param {number} foot
   */
  #paintBars(bars, scale, foot) {
    const range = this.#range;
    for (const { first, end, left, right, sum } of bars) {
      const size = Math.max(1, Math.round(sum * scale));
      const isSelected = !range || (end > range.first && first < range.end);
      this.#context.globalAlpha = isSelected ? 1 : UNSELECTED_OPACITY;
      this.#context.fillRect(left, foot - size, Math.max(1, right - left - 1), size);
    }
  }

  /**
   * @param {Range} range
   * @param {number} width
   * @param {number} height
   */
  #paintRange({ first, end }, width, height) {
    const context = this.#context;
    const [left, right] = [first, end].map((slot) => Math.round((slot * width) / this.#slots));
    context.globalAlpha = 0.12;
    context.fillRect(left, 0, right - left, height);
    context.globalAlpha = 1;
    context.fillRect(left, 0, 2, height);
    context.fillRect(right - 2, 0, 2, height);
  }
}
