// The samples that the filters and the range of time leave.

/** @import { Profile, Timeline, Traces } from "./profile.js" */

/** @typedef {{first: number, end: number}} Range Of slots. */

/**
 * For each trace, the weight of one unit of period.
 * @param {Traces} traces
 * @param {Timeline | undefined} timeline
 */
function unitsOf(traces, timeline) {
  let sums = traces.samples;
  if (timeline?.periods.length) {
    sums = new Float64Array(sums.length);
    timeline.periods.forEach((period, i) => (sums[timeline.traces[i]] += period));
  }
  return traces.weight.map((weight, trace) => weight / sums[trace]);
}

/**
 * @param {Float64Array} periods
 * @param {number} sample
 */
function periodOf(periods, sample) {
  return periods.length ? periods[sample] : 1;
}

/**
 * Whether each site, or a caller of it, has one of the labels.
 * @param {Profile["sites"]} sites
 * @param {boolean[]} labels
 */
function markSites({ parent, label }, labels) {
  const marked = new Uint8Array(parent.length);
  for (let site = 1; site < marked.length; site++) {
    marked[site] = labels[label[site]] ? 1 : marked[parent[site]];
  }
  return marked;
}

export class Selection {
  /** @type {boolean[] | undefined} Whether each thread is kept; all are, without it. */
  threads;
  /** @type {Range | undefined} */
  range;
  #profile;
  #units;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#units = unitsOf(profile.traces, profile.timeline);
  }

  /** @param {number} trace */
  #keeps(trace) {
    return !this.threads || this.threads[this.#profile.traces.thread[trace]];
  }

  /**
   * The profile's traces, with only the selected samples.
   * @returns {Traces}
   */
  traces() {
    const { traces, timeline } = this.#profile;
    const samples = traces.samples.slice();
    const weight = traces.weight.slice();
    if (timeline && this.range) {
      samples.fill(0);
      weight.fill(0);
      const { first, end } = this.range;
      for (let i = timeline.ends[first - 1] ?? 0; i < timeline.ends[end - 1]; i++) {
        const trace = timeline.traces[i];
        samples[trace]++;
        weight[trace] += this.#units[trace] * periodOf(timeline.periods, i);
      }
    }
    for (let trace = 0; trace < samples.length; trace++) {
      if (!this.#keeps(trace)) samples[trace] = weight[trace] = 0;
    }
    return { ...traces, samples, weight };
  }

  /**
   * The weight of the selected threads in each slot of time.
   * @param {boolean[]} [labels] With these, only of the stacks that have one.
   */
  activity(labels) {
    const { sites, traces, timeline } = this.#profile;
    if (!timeline) return new Float64Array();
    const { ends, traces: traceOf, periods } = timeline;
    const marked = labels && markSites(sites, labels);
    const units = this.#units.map((unit, trace) =>
      this.#keeps(trace) && (!marked || marked[traces.site[trace]]) ? unit : 0,
    );
    const activity = new Float64Array(ends.length);
    for (let slot = 0, i = 0; slot < ends.length; slot++) {
      for (; i < ends[slot]; i++) activity[slot] += units[traceOf[i]] * periodOf(periods, i);
    }
    return activity;
  }
}
