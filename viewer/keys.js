// The keys that work anywhere on the page. The graph, timeline and table have more of their own.

import { byId } from "./dom.js";
import { SIDES, VIEWS } from "./state.js";

/** @import { Viewer } from "./viewer.js" */

/** @param {Viewer} viewer */
export function connectKeys(viewer) {
  const help = byId("help", HTMLDialogElement);
  const search = byId("search", HTMLInputElement);
  const click = (/** @type {string} */ id) => byId(id, HTMLElement).click();
  const side = () => SIDES.findIndex((id) => byId(id, HTMLInputElement).checked);
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    "/": () => {
      search.focus();
      search.select();
    },
    n: () => viewer.visitMatch(1),
    N: () => viewer.visitMatch(-1),
    ...Object.fromEntries(VIEWS.map((view, i) => [i + 1, () => click(view)])),
    b: () => click(SIDES[(side() + 1) % SIDES.length]),
    f: () => viewer.togglePanel("functions"),
    w: () => viewer.togglePanel("waits"),
    s: () => viewer.togglePanel("source"),
    k: () => click("hide-kernel"),
    i: () => click("hide-interpreter"),
    g: () => byId("graph", HTMLElement).focus(),
    t: () => byId("activity", HTMLElement).focus(),
    "?": () => help.showModal(),
  };

  byId("keys", HTMLElement).addEventListener("click", () => help.showModal());
  help.addEventListener("click", () => help.close());
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || help.open) return;
    // A menu takes letters too, to find its entries.
    const isTyping = target === search || target instanceof HTMLSelectElement;
    if (key === "Escape") viewer.back(target);
    else if (actions[key] && !isTyping) actions[key]();
    else return;
    event.preventDefault();
  });
}
