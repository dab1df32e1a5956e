// usage: chains.cjs BOUNCE (SECONDS | park) SCENARIO...; see tests/helpers/scripts.py for the marks.
const { readlinkSync, writeSync } = require("node:fs");
const { Worker, isMainThread, workerData } = require("node:worker_threads");
const { runInThisContext } = require("node:vm");

const [, , addon, length, ...names] = process.argv;
const loaded = { exports: {} };
process.dlopen(loaded, addon);
const bounce = loaded.exports;
let parks = false;
const tid = Number(readlinkSync("/proc/thread-self").split("/")[2]);
const now = () => Number(process.hrtime.bigint());
const say = (...items) => writeSync(1, JSON.stringify(items) + "\n");

function tell() {
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites.slice(1);
  const describe = (at) => [at.getFunctionName(), at.getFileName(), at.getLineNumber()];
  say(tid, new Error().stack.map(describe));
  return 60000;
}

function park() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, tell());
}

function leaf(rounds = length === "park" ? 100 : 100000) /* @leaf */ {
  if (parks) park(); // @leaf
  let total = 0; // @leaf
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) & 0xffffff; // @leaf
  return total; // @leaf
} // @leaf

function größe_函数𠮷() {
  return leaf(); // @größe_函数𠮷
}

class Shape {
  constructor() {
    this.area = größe_函数𠮷(); // @middle Shape
  }
}

function plain() {
  return new Shape(); // @plain
}

function deep(depth = 500) {
  if (!depth) return leaf(); // @bottom deep
  return deep(depth - 1); // @deep
}

function alternating(depth = 50) {
  if (!depth) return leaf(); // @last alternating
  return bounce(() => alternating(depth - 1)); // @alternating (anonymous)
}

function* numbers() {
  for (;;) yield leaf(); // @numbers
}

function* doubled() {
  const source = numbers(); // @doubled
  for (;;) yield 2 * source.next().value; // @doubled
}

function resuming() {
  const source = doubled(); // @resuming
  for (let i = 0; i < 10; i++) source.next(); // @resuming
}

function litter() /* @litter */ {
  const kept = []; // @litter
  while (kept.length < 200000) kept.push({ next: kept }); // @litter
  return kept; // @litter
} // @litter

function collecting() {
  const fresh = litter.bind(null);
  return (() => fresh())(); // @collecting (anonymous)
}

const even = (made) => made(leaf);
const odd = (made) => made(leaf);

function churning() {
  for (let number = 0; number < 200; number++) {
    const text = `(function made_${number}(leaf) { for (let i = 0; i < 2000; i++) leaf(4); })`;
    const made = runInThisContext(text, { filename: `made_${number}`, lineOffset: number % 7 });
    (number % 2 ? odd : even)(made);
  }
  litter();
}

const scenarios = { plain, deep, alternating, resuming, collecting, churning };

function repeat(scenario) {
  const start = now();
  while (parks || now() < start + (Number(length) || 0.3) * 1e9) {
    scenarios[scenario](); // @repeat
  }
  return start;
}

function worker(scenario) {
  const start = repeat(scenario); // @worker
  parks = length === "park" && !parks;
  return parks ? worker(scenario) : say("threads", tid, start, now());
}

function threads(wanted) {
  for (const name of wanted) {
    new Worker(__filename, { argv: [addon, length], workerData: name });
  }
}

function main() {
  if (!isMainThread) return worker(workerData); // @thread main
  if (length === "park") return threads(names.slice(1)) ?? worker(names[0]);
  for (const scenario of names) {
    if (scenario === "threads") return threads(["plain", "plain"]);
    const start = repeat(scenario); // @main
    say(scenario, tid, start, now());
  }
}

main(); // @top (anonymous)
