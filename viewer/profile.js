// Reads the JSON that src/export/flame_page.c and page_*.c put in the page.

import { printable } from "./format.js";
import { readNumbers } from "./numbers.js";
import { readWaits } from "./waits.js";

/** @typedef {string} Kind One of the HEADINGS, or the name of any kind of frame. */
/**
 * What weights are in. Without one, they are in thousandths of a sample.
 * @typedef {object} Measure
 * @property {string} unit
 * @property {string} verb Empty unless numbers of samples mean nothing.
 * @property {string} event
 */

/**
 * A site is a line of a function, reached by one chain of such lines. A trace is the samples that
 * one thread has at one site. Lists of numbers are strings, for numbers.js.
 * @typedef {object} Payload
 * @property {string} title
 * @property {string[]} summary Lines.
 * @property {string[]} losses Lines that say what was not sampled.
 * @property {string} filters The options that left samples or frames out.
 * @property {[event: string, type: string][]} events
 * @property {[name: string, module: number, file: number, kind: Kind, flags: number][]} labels
 * @property {[kind: Kind, language: string][]} languages For each kind of frame among the labels.
 * @property {string[]} paths What the modules and files of labels index.
 * @property {string} sites Three numbers each: distance back to the caller, label, line or 0.
 * @property {string} traces Four numbers each: site, thread, samples, and their weight.
 * @property {string} [tracesBefore] The same traces in the profile to compare with.
 * @property {boolean} comparesShares
 * @property {[pid: number, tid: number, name: string][]} [threads]
 * @property {TimelinePayload} [timeline]
 * @property {[unit: string, verb: string, event: string]} [measure]
 * @property {{kinds: string[], traces: string}} [waits] For each trace, its kind. For a wait, also
 *   whether it is idle, the application's site, and 1 + its waker's thread or 0. For a waker, also
 *   the application's site and the innermost site.
 * @property {{files: SourcePayload[], labels: string}} [source] For each label, 1 + its file or 0.
 */

/**
 * `spans` has each sample's length in ticks and, unless that is 0, the tick of its slot at which
 * it ends. It is empty if all samples are instants.
 * @typedef {Record<"slotNs" | "ticksPerSlot", number> & Record<"ends" | "traces" | "periods" | "spans", string>} TimelinePayload
 */

/**
 * @typedef {object} SourcePayload
 * @property {string} remark Follows the file's name in a sentence.
 * @property {boolean} hasChanged
 * @property {[firstLine: number, lines: string[]][]} excerpts
 */

/**
 * @typedef {object} Timeline
 * @property {number} slotNs
 * @property {number} ticksPerSlot
 * @property {{stops: Uint32Array, lengths: Uint32Array} | undefined} spans For each sample, in ticks.
 * @property {Uint32Array} ends For each slot of time, where its samples end.
 * @property {Uint32Array} traces For each sample.
 * @property {Float64Array} periods For each sample; or none, if each trace's samples weigh the same.
 */

/**
 * @typedef {object} Label
 * @property {string} name
 * @property {string} module
 * @property {string} file
 * @property {Kind} kind
 * @property {boolean} inlined
 * @property {boolean} isInterpreter It is native code of an interpreter.
 * @property {boolean} isScript An interpreter runs it.
 * @property {string} [key] Once `keyOf` has made it.
 */

/** @typedef {{samples: Float64Array, weight: Float64Array}} Amounts By trace. */
/** @typedef {{remark: string, hasChanged: boolean, lines: Map<number, string>}} SourceFile */
/** @typedef {{pid: number, tid: number, name: string}} Thread */
/** @typedef {Record<"parent" | "label" | "line", Uint32Array>} Sites */
/** @typedef {ReturnType<typeof readProfile>} Profile */

const NUMBERS_PER_SITE = 3;
const NUMBERS_PER_TRACE = 4;
const FLAGS = { inlined: 1, interpreter: 2, script: 4 };
const KEYS = 36 ** 6;
const HEADINGS = new Set(["all", "event", "command", "incomplete"]);

/** @param {Label} label */
export function isFunction(label) {
  return !HEADINGS.has(label.kind);
}

/**
 * A short name for a label, which is the same in every page that has it.
 * @param {Label} label
 */
export function keyOf(label) {
  if (label.key) return label.key;
  const text = [label.name, label.kind, label.module, label.file, label.inlined].join("\n");
  let hash = 0;
  for (let i = 0; i < text.length; i++) {
    hash = Math.imul(hash ^ (hash >>> 15) ^ text.charCodeAt(i), 0x9e3779b1);
  }
  return (label.key = ((hash >>> 0) % KEYS).toString(36));
}

/**
 * @param {string} text
 * @returns {Sites}
 */
function readSites(text) {
  const numbers = readNumbers(text, Uint32Array);
  const count = numbers.length / NUMBERS_PER_SITE;
  const sites = {
    parent: new Uint32Array(count),
    label: new Uint32Array(count),
    line: new Uint32Array(count),
  };
  for (let site = 0, next = 0; site < count; site++) {
    sites.parent[site] = site - numbers[next++];
    sites.label[site] = numbers[next++];
    sites.line[site] = numbers[next++];
  }
  return sites;
}

/** @param {string} text */
function readTraces(text) {
  const numbers = readNumbers(text, Float64Array);
  const count = numbers.length / NUMBERS_PER_TRACE;
  const traces = {
    site: new Int32Array(count),
    thread: new Uint32Array(count),
    samples: new Float64Array(count),
    weight: new Float64Array(count),
  };
  for (let trace = 0, next = 0; trace < count; trace++) {
    traces.site[trace] = numbers[next++];
    traces.thread[trace] = numbers[next++];
    traces.samples[trace] = numbers[next++];
    traces.weight[trace] = numbers[next++];
  }
  return traces;
}

/**
 * @param {Payload} payload
 * @returns {Label[]}
 */
function readLabels(payload) {
  const paths = payload.paths.map(printable);
  return payload.labels.map(([name, module, file, kind, flags]) => ({
    name: printable(name),
    module: paths[module],
    file: paths[file],
    kind,
    inlined: Boolean(flags & FLAGS.inlined),
    isInterpreter: Boolean(flags & FLAGS.interpreter),
    isScript: Boolean(flags & FLAGS.script),
  }));
}

/**
 * @param {TimelinePayload} payload
 * @param {Uint32Array} ends
 */
function readSpans({ spans, ticksPerSlot }, ends) {
  if (!spans) return undefined;
  const numbers = readNumbers(spans, Uint32Array);
  const [stops, lengths] = [0, 1].map(() => new Uint32Array(ends[ends.length - 1]));
  for (let slot = 0, i = 0, next = 0; slot < ends.length; slot++) {
    for (; i < ends[slot]; i++) {
      lengths[i] = numbers[next++];
      if (lengths[i]) stops[i] = slot * ticksPerSlot + numbers[next++];
    }
  }
  return { stops, lengths };
}

/**
 * @param {Payload} payload
 * @returns {Timeline | undefined}
 */
function readTimeline({ timeline }) {
  if (!timeline) return undefined;
  const ends = readNumbers(timeline.ends, Uint32Array);
  return {
    slotNs: timeline.slotNs,
    ticksPerSlot: timeline.ticksPerSlot,
    ends,
    traces: readNumbers(timeline.traces, Uint32Array),
    periods: readNumbers(timeline.periods, Float64Array),
    spans: readSpans(timeline, ends),
  };
}

/** @param {Payload} payload */
function readSource({ source }) {
  if (!source) return undefined;
  /** @type {SourceFile[]} */
  const files = source.files.map(({ remark, hasChanged, excerpts }) => ({
    remark: printable(remark),
    hasChanged,
    lines: new Map(
      excerpts.flatMap(([first, lines]) => lines.map((text, i) => [first + i, printable(text)])),
    ),
  }));
  /** @type {(SourceFile | undefined)[]} */
  const fileOfLabel = [...readNumbers(source.labels, Uint32Array)].map((id) => files[id - 1]);
  return { files, fileOfLabel };
}

/** @param {string} json */
export function readProfile(json) {
  /** @type {Payload} */
  const payload = JSON.parse(json);
  const [labels, sites] = [readLabels(payload), readSites(payload.sites)];
  const { site: ends, thread: threadOfTrace, ...amounts } = readTraces(payload.traces);
  /** @type {Amounts | undefined} */
  const amountsBefore = payload.tracesBefore ? readTraces(payload.tracesBefore) : undefined;
  const [unit, verb, event] = payload.measure?.map(printable) ?? [];
  const keyOfSite = (/** @type {number} */ site) => keyOf(labels[sites.label[site]]);
  return {
    title: printable(payload.title),
    losses: payload.losses.map(printable).join("\n"),
    summary: payload.summary.map(printable).join("\n"),
    filters: printable(payload.filters),
    events: payload.events.map((names) => ({ name: printable(names[0]), type: names[1] })),
    labels,
    stacks: { sites, ends },
    amounts,
    amountsBefore,
    comparesShares: payload.comparesShares,
    threadOfTrace,
    threads: (payload.threads ?? []).map(([pid, tid, name]) => ({
      pid,
      tid,
      name: printable(name),
    })),
    timeline: readTimeline(payload),
    waits: payload.waits && readWaits(payload.waits, amounts, sites, keyOfSite),
    source: readSource(payload),
    languages: new Map(payload.languages.map(([kind, language]) => [kind, printable(language)])),
    measure: payload.measure && { unit, verb, event },
  };
}
