// The samples that the filters and the range of time leave.

/** @import { Profile, Timeline, Traces } from "./profile.js" */

/** @typedef {{first: number, end: number}} Range Of slots. */

/**
 * What each sample adds to its trace's weight.
 * @param {Traces} traces
 * @param {Timeline} timeline
 */
function weighSamples(traces, { traces: traceOf, periods }) {
  const sums = new Float64Array(traces.site.length);
  const weights = new Float64Array(traceOf.length);
  for (let i = 0; i < weights.length; i++) {
    weights[i] = periods.length ? periods[i] : 1;
    sums[traceOf[i]] += weights[i];
  }
  for (let i = 0; i < weights.length; i++) {
    weights[i] *= traces.weight[traceOf[i]] / sums[traceOf[i]];
  }
  return weights;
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
  #weights;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#weights = profile.timeline
      ? weighSamples(profile.traces, profile.timeline)
      : new Float64Array();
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
        samples[timeline.traces[i]]++;
        weight[timeline.traces[i]] += this.#weights[i];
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
    const { ends = [], traces = [] } = this.#profile.timeline ?? {};
    const marked = labels && markSites(this.#profile.sites, labels);
    const counts = this.#profile.traces.site.map((site, trace) =>
      Number(this.#keeps(trace) && (!marked || marked[site])),
    );
    const activity = new Float64Array(ends.length);
    for (let slot = 0, i = 0; slot < ends.length; slot++) {
      for (; i < ends[slot]; i++) activity[slot] += counts[traces[i]] * this.#weights[i];
    }
    return activity;
  }
}
