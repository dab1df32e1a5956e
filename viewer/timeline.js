// The chart of samples over time, in which a range is selected.

import { byId, onScreenChange } from "./dom.js";
import { formatInstant } from "./format.js";
import { Palette } from "./palette.js";

/** @import { Profile, Timeline } from "./profile.js" */
/** @import { Range } from "./selection.js" */

/** @typedef {Range & {left: number, right: number}} Bar */
/** @typedef {{fill: string, activity: Float64Array}} Layer */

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

/**
 * @param {Float64Array} activity By slot.
 * @param {Range} range
 */
function meanIn(activity, { first, end }) {
  return activity.subarray(first, end).reduce((a, b) => a + b) / (end - first);
}

/**
 * Spans have no beat, but instants have. Threads that are sampled together have the same one.
 * @param {Profile} profile
 * @param {Timeline} timeline
 */
function mostBars({ measure, amounts }, { spans, traces, ends, slotNs }) {
  let beats = spans ? spans.lengths.filter((length) => !length).length : traces.length;
  if (!beats) return Infinity;
  if (measure?.unit === "nanoseconds" && !measure.verb) {
    const periodNs = amounts.weight.reduce((a, b) => a + b) / traces.length;
    beats = Math.min(beats, (ends.length * slotNs) / periodNs);
  }
  return Math.max(LEAST_BARS, beats / LEAST_SAMPLES_PER_BAR);
}

export class TimelineChart {
  #canvas = byId("activity", HTMLCanvasElement);
  #context = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
  /** @type {Float64Array[]} */
  #activities = [];
  /** @type {Float64Array | undefined} */
  #matched;
  /** @type {Range | undefined} */
  #range;
  /** @type {number | undefined} Where a drag began. */
  #anchor;
  #timeline;
  #slots;
  #states;
  #mostBars;
  #onSelect;

  /**
   * @param {Profile} profile
   * @param {Timeline} timeline
   * @param {(range: Range | undefined, isByKey?: boolean) => void} onSelect
   */
  constructor(profile, timeline, onSelect) {
    const canvas = this.#canvas;
    this.#timeline = timeline;
    this.#slots = timeline.ends.length;
    this.#onSelect = onSelect;
    this.#states = profile.waits?.names;
    this.#mostBars = mostBars(profile, timeline);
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
    byId("range", HTMLButtonElement).addEventListener("click", () => onSelect(undefined));
    onScreenChange(canvas, () => this.#paint());
  }

  /**
   * @param {Range | undefined} range
   * @param {Float64Array[]} activities By slot: one for each state, or one for all.
   * @param {Float64Array | undefined} matched The part of them that a search has found.
   */
  show(range, activities, matched) {
    if (range === this.#range && activities === this.#activities && matched === this.#matched)
      return;
    this.#activities = activities;
    this.#matched = matched;
    this.#preview(range);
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
    if (!this.#range) return this.#onSelect({ first: 0, end: step }, true);
    const { first, end } = this.#range;
    if (event.shiftKey) {
      return this.#onSelect(
        { first, end: clamp(end + direction * step, first + 1, this.#slots) },
        true,
      );
    }
    const shift = clamp(direction * step, -first, this.#slots - end);
    return this.#onSelect({ first: first + shift, end: end + shift }, true);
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
    const bars = this.#barsOf(width);
    const heights = bars.map((bar) =>
      this.#activities.reduce((sum, activity) => sum + meanIn(activity, bar), 0),
    );
    const scale = (height - AXIS_HEIGHT - 3) / Math.max(...heights);
    const palette = new Palette();
    const plain = `hsl(${style.getPropertyValue(this.#matched ? "--state-idle" : "--bar")})`;
    const layers = this.#activities.map((activity, state) => {
      return {
        activity,
        fill: this.#states && !this.#matched ? palette.state(this.#states[state]) : plain,
      };
    });
    for (const bar of bars) this.#paintBar(bar, layers, scale, height - AXIS_HEIGHT);
    if (this.#matched) {
      const layer = {
        activity: this.#matched,
        fill: `hsl(${style.getPropertyValue("--matched-bar")})`,
      };
      for (const bar of bars) this.#paintBar(bar, [layer], scale, height - AXIS_HEIGHT);
    }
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
   * The last bar takes the slots that are left over, as a bar of few would show only chance.
   * @param {number} width
   * @returns {Bar[]}
   */
  #barsOf(width) {
    const slotsPerBar = Math.ceil(this.#slots / Math.min(width / LEAST_BAR_WIDTH, this.#mostBars));
    const bars = [];
    for (let first = 0, end = 0; first < this.#slots; first = end) {
      end = first + 2 * slotsPerBar > this.#slots ? this.#slots : first + slotsPerBar;
      const [left, right] = [first, end].map((slot) => Math.round((slot * width) / this.#slots));
      bars.push({ first, end, left, right });
    }
    return bars;
  }

  /**
   * @param {Bar} bar
   * @param {Layer[]} layers From the foot up.
   * @param {number} scale
   * @param {number} foot
   */
  #paintBar(bar, layers, scale, foot) {
    const [context, range] = [this.#context, this.#range];
    const isSelected = !range || (bar.end > range.first && bar.first < range.end);
    context.globalAlpha = isSelected ? 1 : UNSELECTED_OPACITY;
    let [sum, below] = [0, 0];
    for (const { activity, fill } of layers) {
      sum += meanIn(activity, bar);
      const size = sum && Math.max(1, Math.round(sum * scale));
      context.fillStyle = fill;
      context.fillRect(bar.left, foot - size, Math.max(1, bar.right - bar.left - 1), size - below);
      below = size;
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
