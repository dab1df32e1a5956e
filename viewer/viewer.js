// Holds what is selected and how it is shown, and keeps the parts of the page in step with that.

import { byId } from "./dom.js";
import { connectFilters } from "./filters.js";
import { formatAmount, formatCount, formatPart } from "./format.js";
import { Graph } from "./graph.js";
import { reversedShape } from "./reversal.js";
import { SearchBox } from "./search_box.js";
import { Selection } from "./selection.js";
import { forwardShape } from "./shape.js";
import { FunctionTable } from "./table.js";
import { TimelineChart } from "./timeline.js";
import { updateTooltip } from "./tooltip.js";
import { ROOT, buildTree, labelOf } from "./tree.js";

/** @import { View } from "./graph.js" */
/** @import { Profile } from "./profile.js" */
/** @import { Shape } from "./shape.js" */

/** @param {string} id Of a radio button or a check box. */
function switchNamed(id) {
  return byId(id, HTMLInputElement);
}

export class Viewer {
  #profile;
  #selection;
  #forward;
  /** @type {Shape | undefined} Made when it is first shown. */
  #reversed;
  #view;
  #graph;
  #search;
  #table;
  #chart;

  /** @param {Profile} profile */
  constructor(profile) {
    const { labels, timeline } = profile;
    this.#profile = profile;
    this.#selection = new Selection(profile);
    this.#forward = forwardShape(profile);
    this.#view = this.#weigh(this.#forward);
    this.#chart = timeline && new TimelineChart(timeline, (range) => this.#select({ range }));
    this.#table = new FunctionTable(labels, (picked) => this.#pick(picked));
    this.#search = new SearchBox(labels, {
      onChange: () => this.#updateSearch(),
      onVisit: (call) => this.#graph.zoom(call),
    });
    connectFilters(profile, (threads) => this.#select({ threads }));
    this.#updateTable();
    this.#graph = new Graph(this.#view, {
      onZoom: (focus) => this.#showZoom(focus),
      onHover: (hover) => updateTooltip(this.#view, hover),
    });
    for (const id of ["icicle", "flame", "reversed", "before", "after"]) {
      switchNamed(id).addEventListener("change", () => this.#update());
    }
    switchNamed("table").addEventListener("change", () => this.#updateTable());
    byId("reset", HTMLButtonElement).addEventListener("click", () => this.#resetZoom());
    this.#chart?.show(this.#selection.activity());
    this.#resetZoom();
  }

  /** @param {1 | -1} direction */
  visitMatch(direction) {
    this.#search.step(direction);
  }

  toggleTable() {
    switchNamed("table").click();
    if (switchNamed("table").checked) this.#table.focus();
    else this.#graph.scroller.focus();
  }

  /**
   * Undoes one thing: the search, the zoom or the range of time. What has the keys goes first.
   * @param {EventTarget | null} target
   */
  back(target) {
    const { range } = this.#selection;
    const isZoomed = this.#graph.focus !== ROOT;
    if (range && target === byId("activity", HTMLElement)) this.#chart?.select(undefined);
    else if (this.#search.isActive && (target === this.#search.field || !isZoomed)) {
      this.#search.clear();
    } else if (isZoomed || !range) this.#graph.zoom(ROOT);
    else this.#chart?.select(undefined);
    this.#graph.scroller.focus();
  }

  #resetZoom() {
    this.#graph.zoom(ROOT);
    this.#graph.scroller.focus();
  }

  /**
   * @param {Shape} shape
   * @returns {View}
   */
  #weigh(shape) {
    const { tracesBefore } = this.#profile;
    const growsUp = switchNamed("flame").checked;
    const after = buildTree(this.#profile, shape, this.#selection.traces());
    if (!tracesBefore) return { tree: after, growsUp };
    const before = buildTree(this.#profile, shape, tracesBefore);
    const tree = switchNamed("before").checked ? before : after;
    return { tree, sides: { before, after }, growsUp };
  }

  /** @param {Partial<Pick<Selection, "threads" | "range">>} change */
  #select(change) {
    Object.assign(this.#selection, change);
    this.#update();
  }

  #update() {
    const isReversed = switchNamed("reversed").checked;
    const shape = isReversed ? (this.#reversed ??= reversedShape(this.#profile)) : this.#forward;
    this.#view = this.#weigh(shape);
    this.#graph.show(this.#view);
    byId("unselected", HTMLElement).hidden = this.#view.tree.total[ROOT] > 0;
    this.#updateSearch();
  }

  #highlight() {
    const matches = this.#search.run(this.#view.tree, this.#view.sides);
    this.#graph.highlight(matches);
    this.#chart?.show(
      this.#selection.activity(),
      matches && this.#selection.activity(matches.labels),
    );
    return matches;
  }

  #updateSearch() {
    this.#highlight();
    this.#updateTable();
  }

  #updateTable() {
    const isShown = switchNamed("table").checked;
    byId("functions", HTMLElement).hidden = !isShown;
    if (!isShown) return;
    const { tree, sides } = this.#view.tree.isReversed ? this.#weigh(this.#forward) : this.#view;
    this.#table.show(tree, sides, this.#search.queried);
  }

  /** @param {boolean[]} labels Of one function. */
  #pick(labels) {
    this.#search.pick(labels);
    this.#graph.zoom(ROOT);
    if (this.#highlight()?.samples[ROOT] || !this.#view.sides) return;
    // It is new or gone, so only the other side has boxes for it.
    switchNamed(switchNamed("before").checked ? "after" : "before").checked = true;
    this.#view = this.#weigh(this.#view.tree);
    this.#graph.show(this.#view);
    this.#highlight();
  }

  /** @param {number} focus */
  #showZoom(focus) {
    const { tree } = this.#view;
    const [samples, weight] = [tree.totalSamples[focus], tree.total[focus]];
    const text =
      focus === ROOT
        ? formatAmount(tree, samples, weight)
        : `${formatPart(tree, samples, weight)} in ${labelOf(tree, focus).name}`;
    const isCut = tree.frameLimit < Infinity;
    byId("reset", HTMLButtonElement).disabled = focus === ROOT;
    byId("zoom", HTMLOutputElement).value = isCut
      ? `${text}; only the innermost ${formatCount(tree.frameLimit)} frames`
      : text;
  }
}
