// The samples that the menus and the range of time leave. A sample's value is spread evenly over
// its span, so a range has only its part of a wait that reaches beyond it.

/** @import { Amounts, Profile, Timeline } from "./profile.js" */

/** @typedef {{first: number, end: number}} Range Of slots. */

/**
 * For each trace, the weight of one unit of period.
 * @param {Amounts} amounts
 * @param {Timeline} timeline
 */
export function unitsOf({ samples, weight }, { traces, periods }) {
  let sums = samples;
  if (periods.length) {
    sums = new Float64Array(sums.length);
    periods.forEach((period, i) => (sums[traces[i]] += period));
  }
  return weight.map((each, trace) => each && each / sums[trace]);
}

/**
 * @param {Float64Array} periods
 * @param {number} sample
 */
function periodOf(periods, sample) {
  return periods.length ? periods[sample] : 1;
}

/**
 * @param {Timeline} timeline
 * @param {Float64Array} units By trace.
 * @param {Range} range
 * @returns {Amounts}
 */
export function amountsIn({ ends, traces, periods, spans, ticksPerSlot }, units, { first, end }) {
  const [samples, weight] = [0, 1].map(() => new Float64Array(units.length));
  const [from, to] = [first * ticksPerSlot, end * ticksPerSlot];
  // Samples are in order of their ends, so any later one may have begun in the range.
  const last = spans ? traces.length : ends[end - 1];
  for (let i = ends[first - 1] ?? 0; i < last; i++) {
    let part = Number(i < ends[end - 1]);
    if (spans?.lengths[i]) {
      const [stop, length] = [spans.stops[i], spans.lengths[i]];
      part = (Math.min(stop, to) - Math.max(stop - length, from)) / length;
    }
    if (part <= 0) continue;
    samples[traces[i]]++;
    weight[traces[i]] += part * units[traces[i]] * periodOf(periods, i);
  }
  // Whole numbers have the same sum in any order, so that all of something is exactly 100%.
  return { samples, weight: weight.map((each) => each && Math.max(1, Math.round(each))) };
}

/**
 * Whether each trace is kept; or nothing, if all are.
 * @param {Profile} profile
 * @param {string} pid
 * @param {string} tid
 * @param {string} only
 * @param {string} wait
 */
export function keptTraces({ threads, threadOfTrace, waits }, pid, tid, only, wait) {
  if (!pid && !tid && !only && !wait) return undefined;
  const keepsThread = threads.map(
    (thread) => ["", String(thread.pid)].includes(pid) && ["", String(thread.tid)].includes(tid),
  );
  const states = waits?.choices.find(({ key }) => key === only)?.states;
  const group = waits?.groups.findIndex(({ key }) => key === wait);
  return Uint8Array.from(threadOfTrace, (thread, trace) => {
    const keepsState = !waits || !states || states.includes(waits.state[trace]);
    return Number(keepsThread[thread] && keepsState && (!wait || waits?.group[trace] === group));
  });
}

/**
 * @param {Amounts} amounts
 * @param {Uint8Array | undefined} kept By trace.
 * @returns {Amounts}
 */
export function keepAmounts(amounts, kept) {
  if (!kept) return amounts;
  const keep = (/** @type {number} */ amount, /** @type {number} */ trace) => amount * kept[trace];
  return { samples: amounts.samples.map(keep), weight: amounts.weight.map(keep) };
}

/** The weight in each slot of time. */
class Load {
  /** @param {number} slots */
  constructor(slots) {
    this.weights = new Float64Array(slots);
    /** How the weight, and the number, of the spans that cover a whole slot change there. */
    this.weightSteps = new Float64Array(slots);
    this.countSteps = new Int32Array(slots);
  }

  /**
   * Takes the same time however long the span is.
   * @param {number} start In slots, with a fraction.
   * @param {number} stop
   * @param {number} weight
   */
  spread(start, stop, weight) {
    const [first, last] = [Math.floor(start), Math.floor(stop)];
    const perSlot = weight / (stop - start);
    this.weights[first] += perSlot * (Math.min(stop, first + 1) - start);
    if (first === last) return;
    this.weights[last] += perSlot * (stop - last);
    this.weightSteps[first + 1] += perSlot;
    this.weightSteps[last] -= perSlot;
    this.countSteps[first + 1]++;
    this.countSteps[last]--;
  }

  finish() {
    let [weight, count] = [0, 0];
    return this.weights.map((own, slot) => {
      count += this.countSteps[slot];
      // Rounding would leave a trace of spans that have ended.
      weight = count ? weight + this.weightSteps[slot] : 0;
      return own + weight;
    });
  }
}

/**
 * The weight in each slot of time, for each of several layers.
 * @param {Timeline} timeline
 * @param {Float64Array} units By trace: 0 for those that are not wanted.
 * @param {Uint8Array} layerOfTrace
 * @param {number} layers
 */
export function activityOf(timeline, units, layerOfTrace, layers) {
  const { ends, traces, periods, spans, ticksPerSlot } = timeline;
  const loads = Array.from({ length: layers }, () => new Load(ends.length));
  for (let slot = 0, i = 0; slot < ends.length; slot++) {
    for (; i < ends[slot]; i++) {
      const weight = units[traces[i]] * periodOf(periods, i);
      if (!weight) continue;
      const load = loads[layerOfTrace[traces[i]]];
      if (spans?.lengths[i]) {
        const stop = spans.stops[i];
        load.spread((stop - spans.lengths[i]) / ticksPerSlot, stop / ticksPerSlot, weight);
      } else {
        load.weights[slot] += weight;
      }
    }
  }
  return loads.map((load) => load.finish());
}
