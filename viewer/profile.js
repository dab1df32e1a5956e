// Reads the JSON that src/export/flame_page.c puts in the page.

import { printable } from "./format.js";
import { readNumbers } from "./numbers.js";

/** @typedef {string} Kind One of the HEADINGS, or the name of any kind of frame. */
/** @typedef {{unit: string, verb: string}} Measure Of weights that stand in for counts. */

/**
 * A site is a line of a function, reached by one chain of such lines. A trace is the samples that
 * one thread has at one site. Lists of numbers are strings, for numbers.js.
 * @typedef {object} Payload
 * @property {string} title
 * @property {string[]} summary Lines.
 * @property {string[]} losses Lines that say what was not sampled.
 * @property {[name: string, module: number, file: number, kind: Kind, inlined: 0 | 1][]} labels
 * @property {[kind: Kind, language: string][]} languages For each kind of frame among the labels.
 * @property {string[]} paths What the modules and files of labels index.
 * @property {string} sites Three numbers each: distance back to the caller, label, line or 0.
 * @property {string} traces Four numbers each: site, thread, samples, and their weight.
 * @property {string} [tracesBefore] Those of the profile to compare with.
 * @property {[pid: number, tid: number, name: string][]} [threads]
 * @property {{slotNs: number, ends: string, traces: string, periods: string}} [timeline]
 * @property {[unit: string, verb: string]} [measure] Given if numbers of samples mean nothing.
 */

/**
 * @typedef {object} Timeline
 * @property {number} slotNs
 * @property {Uint32Array} ends For each slot of time, where its samples end.
 * @property {Uint32Array} traces For each sample.
 * @property {Float64Array} periods For each sample; or none, if each trace's samples weigh the same.
 */

/** @typedef {{name: string, module: string, file: string, kind: Kind, inlined: boolean}} Label */
/** @typedef {{pid: number, tid: number, name: string}} Thread */
/** @typedef {ReturnType<typeof readTraces>} Traces */
/** @typedef {ReturnType<typeof readProfile>} Profile */

const NUMBERS_PER_SITE = 3;
const NUMBERS_PER_TRACE = 4;
const HEADINGS = new Set(["all", "event", "command", "incomplete"]);

/** @param {Label} label */
export function isFunction(label) {
  return !HEADINGS.has(label.kind);
}

/** @param {string} text */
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
    site: new Uint32Array(count),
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
  return payload.labels.map(([name, module, file, kind, inlined]) => ({
    name: printable(name),
    module: paths[module],
    file: paths[file],
    kind,
    inlined: inlined === 1,
  }));
}

/**
 * @param {Payload} payload
 * @returns {Timeline | undefined}
 */
function readTimeline({ timeline }) {
  if (!timeline) return undefined;
  return {
    slotNs: timeline.slotNs,
    ends: readNumbers(timeline.ends, Uint32Array),
    traces: readNumbers(timeline.traces, Uint32Array),
    periods: readNumbers(timeline.periods, Float64Array),
  };
}

/** @param {string} json */
export function readProfile(json) {
  /** @type {Payload} */
  const payload = JSON.parse(json);
  return {
    title: printable(payload.title),
    losses: payload.losses.map(printable).join("\n"),
    summary: payload.summary.map(printable).join("\n"),
    labels: readLabels(payload),
    sites: readSites(payload.sites),
    traces: readTraces(payload.traces),
    tracesBefore: payload.tracesBefore ? readTraces(payload.tracesBefore) : undefined,
    threads: (payload.threads ?? []).map(([pid, tid, name]) => ({
      pid,
      tid,
      name: printable(name),
    })),
    timeline: readTimeline(payload),
    languages: new Map(payload.languages.map(([kind, language]) => [kind, printable(language)])),
    measure: payload.measure && { unit: payload.measure[0], verb: printable(payload.measure[1]) },
  };
}
