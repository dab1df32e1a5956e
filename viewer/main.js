// Fits the page to its profile, and starts the viewer.

import { byId, textElement } from "./dom.js";
import { connectKeys } from "./keys.js";
import { readProfile } from "./profile.js";
import { Viewer } from "./viewer.js";
import { titleOfState } from "./waits.js";

/** @import { Profile } from "./profile.js" */

/** By the name of a value type. Any other goes by its event. */
const TITLE_OF_TYPE = new Map([
  ["cpu", "CPU time"],
  ["wall", "Wall time: running and waiting"],
  ["off_cpu", "Off-CPU time: waiting only"],
]);

/**
 * What a reader must know before trusting the graph. Empty ones are not shown.
 * @param {Profile} profile
 */
function showFacts({ events, filters, amountsBefore, comparesShares, source }) {
  const hasOneGraph = amountsBefore || events.length === 1;
  const titles = events.map(({ name, type }) => (hasOneGraph && TITLE_OF_TYPE.get(type)) || name);
  const facts = {
    mode: [...new Set(titles)].join(amountsBefore ? " → " : ", "),
    compares:
      amountsBefore && (comparesShares ? "Compares shares of each total" : "Compares amounts"),
    filters: filters && `Filtered: ${filters}`,
    "holds-source":
      source?.files.some(({ lines }) => lines.size) && "Holds excerpts of source code",
  };
  for (const [id, text] of Object.entries(facts)) byId(id, HTMLElement).textContent = text || "";
}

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

/** @param {Profile} profile */
function showStatesInLegend({ waits }) {
  if (!waits || waits.present.length < 2) return;
  const legend = byId("states", HTMLElement);
  legend.hidden = false;
  for (const name of waits.present.map((state) => waits.names[state])) {
    legend.appendChild(textElement("li", titleOfState(name))).className = `state-${name}`;
  }
}

function showComparison() {
  byId("kinds", HTMLElement).hidden = true;
  byId("changes", HTMLElement).hidden = byId("lists", HTMLElement).hidden = false;
}

function showEmpty() {
  byId("empty", HTMLElement).hidden = false;
  for (const id of ["graph", "toolbar"]) byId(id, HTMLElement).hidden = true;
  byId("keys", HTMLButtonElement).disabled = true;
}

const profile = readProfile(byId("profile", HTMLScriptElement).text);
showHeader(profile);
showFacts(profile);
completeLegend(profile);
showStatesInLegend(profile);
if (profile.amountsBefore) showComparison();
if (profile.amounts.samples.some(Boolean)) connectKeys(new Viewer(profile));
else showEmpty();
