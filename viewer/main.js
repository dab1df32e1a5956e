// Connects the page's controls to the graph.

import { byId } from "./dom.js";
import { formatSamples, formatShare, formatTime } from "./format.js";
import { Graph } from "./graph.js";
import { readProfile } from "./profile.js";
import { compileQuery, findMatches } from "./search.js";
import { updateTooltip } from "./tooltip.js";
import { ROOT, labelOf } from "./tree.js";

/** @import { Profile } from "./profile.js" */
/** @import { Tree } from "./tree.js" */

const scroller = byId("graph", HTMLElement);
const resetButton = byId("reset", HTMLButtonElement);
const searchField = byId("search", HTMLInputElement);
const regexSwitch = byId("regex", HTMLInputElement);

/** @param {Profile} profile */
function showHeader({ title, summary }) {
  const heading = byId("title", HTMLElement);
  heading.textContent = heading.title = title;
  document.title = `${title} – Unspool`;
  byId("summary", HTMLElement).textContent = summary;
}

/**
 * The legend's entries for a language are hidden unless the profile has it.
 * @param {Tree} tree
 */
function completeLegend(tree) {
  const kinds = new Set(tree.labels.map((label) => label.kind));
  for (const kind of kinds) {
    for (const entry of document.querySelectorAll(`.legend :is(.${kind}, .inlined-${kind})`)) {
      entry.removeAttribute("hidden");
    }
  }
}

function showEmpty() {
  byId("empty", HTMLElement).hidden = false;
  scroller.hidden = searchField.disabled = regexSwitch.disabled = true;
}

/**
 * @param {Tree} tree
 * @param {number} samples
 * @param {number} weight
 */
function formatAmount(tree, samples, weight) {
  return tree.offCpu ? `${formatTime(weight)} blocked` : formatSamples(samples);
}

/**
 * @param {Tree} tree
 * @param {number} samples
 * @param {number} weight
 */
function formatPart(tree, samples, weight) {
  return `${formatShare(weight, tree.total[ROOT])} (${formatAmount(tree, samples, weight)})`;
}

/**
 * @param {Tree} tree
 * @param {number} focus
 */
function showZoom(tree, focus) {
  const samples = tree.totalSamples[focus];
  resetButton.disabled = focus === ROOT;
  byId("zoom", HTMLOutputElement).textContent =
    focus === ROOT
      ? formatAmount(tree, samples, tree.total[ROOT])
      : `${formatPart(tree, samples, tree.total[focus])} in ${labelOf(tree, focus).name}`;
}

/**
 * Runs the query in the search field, and shows how much it matched.
 * @param {Tree} tree
 */
function search(tree) {
  const status = byId("matches", HTMLOutputElement);
  status.textContent = status.className = "";
  if (!searchField.value) return undefined;
  try {
    const matches = findMatches(tree, compileQuery(searchField.value, regexSwitch.checked));
    const samples = matches.samples[ROOT];
    status.textContent = samples
      ? `Matched ${formatPart(tree, samples, matches.weight[ROOT])}`
      : "No matches";
    return matches;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    status.textContent = "Invalid regular expression";
    status.className = "error";
    return undefined;
  }
}

/** @param {Tree} tree */
function showGraph(tree) {
  const graph = new Graph(
    tree,
    { scroller, extent: byId("extent", HTMLElement), canvas: byId("canvas", HTMLCanvasElement) },
    { onZoom: (focus) => showZoom(tree, focus), onHover: (hover) => updateTooltip(tree, hover) },
  );
  const updateSearch = () => graph.highlight(search(tree));
  const resetZoom = () => {
    graph.zoom(ROOT);
    scroller.focus();
  };

  resetButton.addEventListener("click", resetZoom);
  searchField.addEventListener("input", updateSearch);
  regexSwitch.addEventListener("change", updateSearch);
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const isTyping = event.target === searchField;
    if (event.key === "/" && !isTyping) {
      event.preventDefault();
      searchField.focus();
      searchField.select();
    } else if (event.key === "Escape" && isTyping && searchField.value) {
      searchField.value = "";
      updateSearch();
      scroller.focus();
    } else if (event.key === "Escape") {
      resetZoom();
    }
  });
  resetZoom();
}

const profile = readProfile(byId("profile", HTMLScriptElement).text);
showHeader(profile);
completeLegend(profile.tree);
if (profile.tree.total[ROOT] > 0) showGraph(profile.tree);
else showEmpty();
