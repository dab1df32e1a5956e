// Fits the page to its profile, and starts the viewer.

import { byId, textElement } from "./dom.js";
import { connectKeys } from "./keys.js";
import { readProfile } from "./profile.js";
import { Viewer } from "./viewer.js";

/** @import { Profile } from "./profile.js" */

/** @param {Profile} profile */
function showHeader({ title, summary, losses }) {
  const heading = byId("title", HTMLElement);
  heading.textContent = heading.title = title;
  document.title = `${title} – Unspool`;
  byId("summary", HTMLElement).textContent = summary;
  const warning = byId("losses", HTMLElement);
  warning.textContent = losses;
  warning.hidden = !losses;
}

/**
 * The legend's entries for a language are hidden unless the profile has it. A language that the page
 * does not know gets a new entry.
 * @param {Profile} profile
 */
function completeLegend({ languages }) {
  const legend = byId("kinds", HTMLElement);
  for (const [kind, language] of languages) {
    const entries = [...legend.children].filter(({ className }) =>
      [kind, `inlined-${kind}`].includes(className),
    );
    for (const entry of entries) entry.removeAttribute("hidden");
    if (!entries.length) {
      const entry = textElement("li", language);
      entry.className = "other-runtime";
      legend.querySelector(".group")?.before(entry);
    }
  }
}

/** The table starts open, as the graph has no room for what has gone. */
function showComparison() {
  byId("kinds", HTMLElement).hidden = true;
  byId("changes", HTMLElement).hidden = byId("sides", HTMLElement).hidden = false;
  byId("table", HTMLInputElement).checked = true;
  byId("before", HTMLInputElement).disabled = false;
}

function showEmpty() {
  byId("empty", HTMLElement).hidden = false;
  byId("graph", HTMLElement).hidden = true;
  for (const control of document.querySelectorAll("input, button")) {
    control.setAttribute("disabled", "");
  }
}

const profile = readProfile(byId("profile", HTMLScriptElement).text);
showHeader(profile);
completeLegend(profile);
if (profile.tracesBefore) showComparison();
if (profile.traces.samples.some(Boolean)) connectKeys(new Viewer(profile));
else showEmpty();
