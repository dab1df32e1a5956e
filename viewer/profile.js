// Reads the JSON that src/export/flame_page.c puts in the page.

import { printable } from "./format.js";
import { buildTree } from "./tree.js";

/** @import { Tree } from "./tree.js" */

/** @typedef {"native" | "kernel" | "java" | "js" | "python" | "ruby"} FrameKind */
/** @typedef {"all" | "event" | "command" | "incomplete" | FrameKind} Kind */

/**
 * @typedef {object} Payload
 * @property {string} title
 * @property {string[]} summary Lines.
 * @property {[name: string, module: number, file: number, kind: Kind, inlined: 0 | 1][]} labels
 * @property {string[]} paths What the modules and files of labels index.
 * @property {number[]} calls Four numbers each: distance back to the caller, label, self samples,
 *   and their weight.
 * @property {true} [offCpu] Weights are nanoseconds blocked.
 */

/** @typedef {{name: string, module: string, file: string, kind: Kind, inlined: boolean}} Label */
/** @typedef {{title: string, summary: string, tree: Tree}} Profile */

const NUMBERS_PER_CALL = 4;

/** @param {number[]} numbers */
function readCalls(numbers) {
  const count = numbers.length / NUMBERS_PER_CALL;
  const calls = {
    parent: new Uint32Array(count),
    label: new Uint32Array(count),
    selfSamples: new Float64Array(count),
    self: new Float64Array(count),
  };
  for (let call = 0, next = 0; call < count; call++) {
    calls.parent[call] = call - numbers[next++];
    calls.label[call] = numbers[next++];
    calls.selfSamples[call] = numbers[next++];
    calls.self[call] = numbers[next++];
  }
  return calls;
}

/**
 * @param {string} json
 * @returns {Profile}
 */
export function readProfile(json) {
  /** @type {Payload} */
  const payload = JSON.parse(json);
  const paths = payload.paths.map(printable);
  const labels = payload.labels.map(([name, module, file, kind, inlined]) => ({
    name: printable(name),
    module: paths[module],
    file: paths[file],
    kind,
    inlined: inlined === 1,
  }));
  return {
    title: printable(payload.title),
    summary: payload.summary.map(printable).join("\n"),
    tree: buildTree(labels, readCalls(payload.calls), payload.offCpu ?? false),
  };
}
