// Lets the tests and bench/viewer.py use Chromium: node drive.js CHROMIUM
// Each line of input is a JSON array of an action and its arguments. Each line of output is what
// the page shows after that action.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const TIME_LIMIT_MS = 300_000;
const ROW_HEIGHT = 18;
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

setTimeout(() => {
  console.error("drive.js: out of time");
  process.exit(1);
}, TIME_LIMIT_MS).unref();

const browser = await chromium.launch({ executablePath: process.argv[2], args: FLAGS });
let page;
let problems;

/** Runs in the page before its own script, and notes the text of the latest painting. */
function recordCanvasText() {
  const prototype = CanvasRenderingContext2D.prototype;
  const { clearRect, fillText } = prototype;
  window.drawnText = [];
  prototype.clearRect = function (...rest) {
    window.drawnText = [];
    clearRect.apply(this, rest);
  };
  prototype.fillText = function (text, ...rest) {
    if (text && this.canvas.id === "canvas") window.drawnText.push(text);
    fillText.call(this, text, ...rest);
  };
}

/** Runs in the page before its own script, and notes how long the latest input took to show. */
function recordLatency() {
  const measureFrom = (start) =>
    requestAnimationFrame(() => setTimeout(() => (window.latencyMs = performance.now() - start)));
  addEventListener("load", () => requestAnimationFrame(() => measureFrom(0)));
  for (const type of ["click", "pointerup", "keydown", "input"]) {
    addEventListener(type, (event) => measureFrom(event.timeStamp), { capture: true });
  }
}

/** Runs in the page. Changes are painted in the next frame, so it waits for the one after. */
async function observe() {
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  await new Promise((done) => setTimeout(done));
  const byId = (id) => document.getElementById(id);
  const text = (id) => (byId(id).checkVisibility() ? byId(id).textContent : null);
  const facts = [...document.querySelectorAll("#tooltip dt")].map((term) => [
    term.textContent,
    term.nextSibling.textContent,
  ]);
  const name = text("tooltip-name");
  const texts = (id, read) => (text(id) === null ? null : [...byId(id).children].map(read));
  const ids = [
    "title",
    "summary",
    "losses",
    "zoom",
    "matches",
    "position",
    "range",
    "empty",
    "unselected",
  ];
  return {
    ...Object.fromEntries(ids.map((id) => [id, text(id)])),
    processes: texts("process", (option) => option.text),
    threads: texts("thread", (option) => option.text),
    table: texts("rows", (row) => [...row.cells].map((cell) => cell.textContent)),
    has_timeline: byId("timeline").checkVisibility(),
    has_help: byId("help").open,
    latency_ms: window.latencyMs,
    query: byId("search").value,
    tooltip: name === null ? null : { Name: name, ...Object.fromEntries(facts) },
    drawn: window.drawnText,
    canvas: [byId("canvas").width, byId("canvas").height],
    elements: document.querySelectorAll(":not(dt, dd)").length,
  };
}

/** The point in the window at a fraction of the graph's width, in a row; -1 is the lowest. */
async function pointAt(fraction, depth) {
  const { x, y, width, height } = await page.locator("#extent").boundingBox();
  return [x + fraction * width, y + (depth < 0 ? height : 0) + (depth + 0.5) * ROW_HEIGHT];
}

const actions = {
  async open(path, options) {
    await page?.close();
    page = await browser.newPage({ viewport: { width: 1000, height: 700 }, ...options });
    const url = pathToFileURL(path).href;
    problems = [];
    page.on("pageerror", (error) => problems.push(`error: ${error.message}`));
    // Violations of the Content-Security-Policy arrive here.
    page.on("console", (message) => {
      if (message.type() === "error") problems.push(`console: ${message.text()}`);
    });
    page.on("request", (request) => {
      if (request.url() !== url) problems.push(`request: ${request.url()}`);
    });
    await page.addInitScript(recordCanvasText);
    await page.addInitScript(recordLatency);
    await page.goto(url);
  },
  hover: async (fraction, depth) => page.mouse.move(...(await pointAt(fraction, depth))),
  click: async (fraction, depth) => page.mouse.click(...(await pointAt(fraction, depth))),
  use: (selector) => page.click(selector),
  choose: (selector, value) => page.selectOption(selector, value).then(() => {}),
  async drag(from, to) {
    const { x, y, width, height } = await page.locator("#activity").boundingBox();
    await page.mouse.move(x + from * width, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + to * width, y + height / 2);
    await page.mouse.up();
  },
  screenshot: (path) => page.screenshot({ path }).then(() => {}),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  search: (text) => page.fill("#search", text),
  scroll: (depth) => page.$eval("#graph", (graph, y) => graph.scrollTo(0, y), depth * ROW_HEIGHT),
  resize: (width, height) => page.setViewportSize({ width, height }),
  scheme: (colorScheme) => page.emulateMedia({ colorScheme }),
  async colour(fraction, depth) {
    const read = (canvas, [x, y]) => {
      const { left, top } = canvas.getBoundingClientRect();
      const pixel = [(x - left) * devicePixelRatio, (y - top) * devicePixelRatio, 1, 1];
      return [...canvas.getContext("2d").getImageData(...pixel).data];
    };
    return { colour: await page.$eval("#canvas", read, await pointAt(fraction, depth)) };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, ...parameters] = JSON.parse(line);
  const result = await actions[action](...parameters);
  console.log(JSON.stringify({ ...(await page.evaluate(observe)), ...result, problems }));
}
await browser.close();
