// Lets the tests and bench/viewer.py use Chromium or Firefox: node drive.js BROWSER
// Each line of input is a JSON array of an action and its arguments. Each line of output is what
// the page shows after that action.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import * as probes from "./probes.js";

const TIME_LIMIT_MS = 600_000;
const ROW_HEIGHT = 18;
const CHROMIUM_FLAGS = [
  "--no-sandbox",
  "--disable-gpu",
  "--disable-quic",
  "--disable-component-update",
];

setTimeout(() => {
  console.error("drive.js: out of time");
  process.exit(1);
}, TIME_LIMIT_MS).unref();

const executablePath = process.argv[2];
const isFirefox = /firefox[^/]*$/.test(executablePath);
const pages = new Map();
let page;
let problems = [];
let url;

async function launch(scheme) {
  const extraPrefsFirefox = {
    "layout.css.prefers-color-scheme.content-override": scheme === "dark" ? 0 : 1,
  };
  const options = isFirefox
    ? { browser: "firefox", extraPrefsFirefox }
    : { args: CHROMIUM_FLAGS, pipe: true };
  const tab = await (await puppeteer.launch({ executablePath, ...options })).newPage();
  tab.on("pageerror", (error) => problems.push(`error: ${error.message}`));
  tab.on("console", (message) => {
    if (message.type() === "error") problems.push(`console: ${message.text()}`);
  });
  tab.on("request", (request) => {
    if (request.url().split("#")[0] !== url) problems.push(`request: ${request.url()}`);
  });
  for (const probe of [probes.recordCanvasText, probes.recordLatency, probes.recordViolations]) {
    await tab.evaluateOnNewDocument(probe);
  }
  return tab;
}

function boxOf(selector) {
  return page.$eval(selector, (element) => element.getBoundingClientRect().toJSON());
}

/** The point in the window at a fraction of the graph's width, in a row; -1 is the lowest. */
async function pointAt(fraction, depth) {
  const { x, y, width, height } = await boxOf("#extent");
  return [x + fraction * width, y + (depth < 0 ? height : 0) + (depth + 0.5) * ROW_HEIGHT];
}

/** Returns when the page has been told of its new address. */
function changeAddress(change, argument) {
  const told =
    "new Promise((done) => addEventListener('hashchange', () => done(), { once: true }))";
  return page.evaluate(
    `Promise.all([${told}, (${change})(${JSON.stringify(argument)})]).then(() => {})`,
  );
}

const actions = {
  async open(path, { scheme = "light", fragment = "", ...viewport }) {
    // Firefox takes its colour scheme only from a preference, so each scheme has a browser.
    const key = isFirefox ? scheme : "";
    if (!pages.has(key)) pages.set(key, await launch(scheme));
    page = pages.get(key);
    await page.setViewport({ width: 1000, height: 700, deviceScaleFactor: 1, ...viewport });
    await page.mouse.move(0, 0);
    if (!isFirefox) await actions.scheme(scheme);
    url = pathToFileURL(path).href;
    problems = [];
    await page.goto(fragment ? `${url}#${fragment}` : url);
  },
  reload: () => page.reload().then(() => {}),
  history: (steps) => changeAddress((count) => history.go(count), steps),
  address: (fragment) => changeAddress((text) => (location.hash = text), fragment),
  hover: async (fraction, depth) => page.mouse.move(...(await pointAt(fraction, depth))),
  click: async (fraction, depth) => page.mouse.click(...(await pointAt(fraction, depth))),
  use: (selector) => page.click(selector),
  choose: (selector, value) => page.select(selector, value).then(() => {}),
  async drag(from, to) {
    const { x, y, width, height } = await boxOf("#activity");
    await page.mouse.move(x + from * width, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + to * width, y + height / 2);
    await page.mouse.up();
  },
  screenshot: (path) => page.screenshot({ path }).then(() => {}),
  async press(chord) {
    const [key, modifier] = chord.split("+").reverse();
    if (modifier) await page.keyboard.down(modifier);
    await page.keyboard.press(key);
    if (modifier) await page.keyboard.up(modifier);
  },
  type: (text) => page.keyboard.type(text),
  async search(text) {
    const fill = (field, value) => {
      field.focus();
      field.value = value;
      field.dispatchEvent(new InputEvent("input", { bubbles: true }));
    };
    await page.$eval("#search", fill, text);
  },
  scroll: (depth) => page.$eval("#graph", (graph, y) => graph.scrollTo(0, y), depth * ROW_HEIGHT),
  resize: (width, height) => page.setViewport({ width, height }),
  scheme: (value) => page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]),
  colour: async (fraction, depth) => ({
    colour: await page.evaluate(probes.colourAt, ...(await pointAt(fraction, depth))),
  }),
  bars: async (fractions) => ({ bars: await page.evaluate(probes.barsAt, fractions) }),
  texts: async () => ({
    texts: JSON.parse(await page.evaluate(`(${probes.textColours})().then(JSON.stringify)`)),
  }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, ...parameters] = JSON.parse(line);
  const result = await actions[action](...parameters);
  const { violations, ...shown } = await page.evaluate(probes.observe);
  console.log(JSON.stringify({ ...shown, ...result, problems: [...problems, ...violations] }));
}
for (const tab of pages.values()) await tab.browser().close();
