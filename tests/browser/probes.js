// Functions that drive.js runs in the page. Each stands alone, as only its text is sent there.

/** Runs before the page's own script, and notes the text of the latest painting of the graph. */
export function recordCanvasText() {
  const prototype = CanvasRenderingContext2D.prototype;
  const { clearRect, fillText } = prototype;
  window.drawnText = [];
  prototype.clearRect = function (...rest) {
    window.drawnText = [];
    clearRect.apply(this, rest);
  };
  prototype.fillText = function (text, x, y) {
    if (text && this.canvas.id === "canvas") window.drawnText.push(text);
    if (text) window.onCanvasText?.(this, text, x, y);
    fillText.call(this, text, x, y);
  };
}

/** Runs before the page's own script, and notes how long the latest input took to show. */
export function recordLatency() {
  const measureFrom = (start) =>
    requestAnimationFrame(() => setTimeout(() => (window.latencyMs = performance.now() - start)));
  addEventListener("load", () => requestAnimationFrame(() => measureFrom(0)));
  for (const type of ["click", "pointerup", "keydown", "input"]) {
    const onInput = ({ isTrusted, target, timeStamp }) => {
      // A key may click a switch, whose events come when some or all of the work is done.
      if (type === "input" ? target.id === "search" : isTrusted) measureFrom(timeStamp);
    };
    addEventListener(type, onInput, { capture: true });
  }
}

/** Runs before the page's own script. Not every browser reports these to its driver. */
export function recordViolations() {
  window.violations = [];
  addEventListener("securitypolicyviolation", ({ violatedDirective }) =>
    window.violations.push(violatedDirective),
  );
}

/** Changes are painted in the next frame, so this waits for the one after. */
export async function observe() {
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
  const cells = (row) =>
    [...row.cells].filter((cell) => cell.checkVisibility()).map((cell) => cell.innerText.trim());
  const ids =
    "title summary losses mode compares filters holds-source zoom matches position range wait empty unselected source-name source-remark";
  const switches = [...document.querySelectorAll("input:not(#search)")].filter((input) =>
    input.checkVisibility(),
  );
  const names = [...document.querySelectorAll("#rows .column-function")];
  return {
    ...Object.fromEntries(ids.split(" ").map((id) => [id.replace("-", "_"), text(id)])),
    processes: texts("process", (option) => option.text),
    threads: texts("thread", (option) => option.text),
    states: texts("only", (option) => option.text),
    chosen: ["process", "thread", "only"].map((id) => byId(id).value),
    switches: switches.map(({ id }) => id),
    switched_on: switches.filter(({ checked }) => checked).map(({ id }) => id),
    table: texts("rows", cells),
    name_width: names[0]?.clientWidth,
    overflows: document.documentElement.scrollWidth > innerWidth,
    waits: texts("wait-rows", cells),
    source: texts("source-rows", cells),
    has_timeline: byId("timeline").checkVisibility(),
    has_help: byId("help").open,
    latency_ms: window.latencyMs,
    query: byId("search").value,
    address: location.href,
    tooltip: name === null ? null : { Name: name, ...Object.fromEntries(facts) },
    drawn: window.drawnText,
    canvas: [byId("canvas").width, byId("canvas").height],
    elements: document.querySelectorAll(":not(dt, dd)").length,
    violations: window.violations,
  };
}

/** The colour of the graph at a point of the window. */
export function colourAt(x, y) {
  const canvas = document.getElementById("canvas");
  const { left, top } = canvas.getBoundingClientRect();
  const pixel = [(x - left) * devicePixelRatio, (y - top) * devicePixelRatio, 1, 1];
  return [...canvas.getContext("2d").getImageData(...pixel).data];
}

/** The height of the timeline's bars at fractions of its width, in pixels. */
export function barsAt(fractions) {
  const [AXIS_HEIGHT, GAP] = [15, 1];
  const canvas = document.getElementById("activity");
  const heightAt = (x) => {
    const { data } = canvas.getContext("2d").getImageData(x, 0, 1, canvas.height - AXIS_HEIGHT);
    return data.filter((value, i) => i % 4 === 3 && value).length;
  };
  return fractions.map((fraction) => {
    const x = Math.floor(fraction * canvas.width);
    return Math.max(heightAt(x), heightAt(x + GAP));
  });
}

/**
 * Every visible text, with its colour and the layers behind it from the top down, each as red,
 * green, blue and alpha. The canvases are painted again, to see what each of their texts lands on.
 */
export async function textColours() {
  const scratch = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const parsed = new Map();
  const parse = (colour, opacity = 1) => {
    if (!parsed.has(colour)) {
      scratch.clearRect(0, 0, 1, 1);
      scratch.fillStyle = colour;
      scratch.fillRect(0, 0, 1, 1);
      parsed.set(colour, scratch.getImageData(0, 0, 1, 1).data);
    }
    const [red, green, blue, alpha] = parsed.get(colour);
    return [red, green, blue, alpha * opacity];
  };
  const stylesOf = (element) =>
    element ? [getComputedStyle(element), ...stylesOf(element.parentElement)] : [];
  const layersOf = (element) =>
    stylesOf(element)
      .flatMap((style) => [
        style.backgroundImage.match(/rgba?\(.*?\)/)?.[0] ?? "transparent",
        style.backgroundColor,
      ])
      .map((colour) => parse(colour))
      .filter(([, , , alpha]) => alpha);
  const found = [];
  for (const element of document.querySelectorAll("body *:not(option)")) {
    if (!element.checkVisibility()) continue;
    const own = [...element.childNodes]
      .filter((node) => node instanceof Text)
      .map((node) => node.data);
    const parts = [
      [own.join("").trim() || element.value, null],
      [element.placeholder, "::placeholder"],
      [element.dataset.change, "::before"],
    ];
    const opacity = stylesOf(element).reduce((product, style) => product * style.opacity, 1);
    for (const [text, pseudo] of element.matches("label input")
      ? []
      : parts.filter(([each]) => each)) {
      const style = getComputedStyle(element, pseudo);
      found.push([
        text,
        parse(style.color, opacity * (pseudo ? style.opacity : 1)),
        layersOf(element),
      ]);
    }
  }
  const behindCanvas = layersOf(document.getElementById("canvas"));
  window.onCanvasText = (context, text, x, y) => {
    // A hatched box has two colours, so this takes several pixels.
    const { data } = context.getImageData(x, y, 7, 1);
    for (let i = 0; i < data.length; i += 4) {
      const layers = [[...data.subarray(i, i + 4)], ...behindCanvas];
      found.push([text, parse(context.fillStyle, context.globalAlpha), layers]);
    }
  };
  for (const padding of ["1px", ""]) {
    document.body.style.paddingRight = padding;
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  }
  window.onCanvasText = undefined;
  return [...new Set(found.map((each) => JSON.stringify(each)))].map((each) => JSON.parse(each));
}
