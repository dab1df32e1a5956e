// Holds the state, and keeps the address and the parts of the page in step with it.

import { Address } from "./address.js";
import { connectControls, showControls } from "./controls.js";
import { byId } from "./dom.js";
import { ThreadMenus } from "./filters.js";
import { Graph } from "./graph.js";
import { memo } from "./memo.js";
import { Model } from "./model.js";
import { SearchBox } from "./search_box.js";
import { showSource } from "./source_panel.js";
import { needsFunction } from "./state.js";
import { showStatus } from "./status.js";
import { FunctionTable } from "./table.js";
import { TimelineChart } from "./timeline.js";
import { updateTooltip } from "./tooltip.js";
import { ROOT, pathOf } from "./tree.js";
import { WaitsPanel } from "./waits_panel.js";

/** @import { View } from "./graph.js" */
/** @import { Amounts, Profile } from "./profile.js" */
/** @import { Setter, State } from "./state.js" */

export class Viewer {
  #profile;
  #address;
  #state;
  #model;
  #graph;
  #search;
  #menus;
  #table;
  #waits;
  #chart;

  /** @param {Profile} profile */
  constructor(profile) {
    /** @type {Setter} */
    const set = (change) => this.#set(change);
    this.#profile = profile;
    this.#model = new Model(profile);
    this.#address = new Address(profile, () => this.#show(this.#address.read()));
    this.#state = this.#address.read();
    connectControls(profile, set, (view) => this.#chooseView(view));
    showControls(this.#state);
    this.#menus = new ThreadMenus(profile, set);
    this.#table = new FunctionTable(profile.labels, set, (id) => this.#chooseFunction(id));
    this.#waits = profile.waits && new WaitsPanel(profile, profile.waits, set);
    this.#chart =
      profile.timeline &&
      new TimelineChart(profile, profile.timeline, (range, byKey) =>
        this.#set({ range }, byKey ? "range" : ""),
      );
    this.#search = new SearchBox({
      onQuery: (query, isRegex) => this.#setQuery(query, isRegex),
      listStops: () => this.#model.stops(this.#state),
      onVisit: (zoom) => set({ zoom }),
    });
    this.#graph = new Graph(this.#model.graph(this.#state).view, {
      onZoom: (view, call) => set({ zoom: pathOf(view.tree, call) }),
      onHover: (view, hover) => updateTooltip(profile, view, hover),
    });
    byId("reset", HTMLButtonElement).addEventListener("click", () => {
      set({ zoom: [] });
      this.#graph.scroller.focus();
    });
    this.#show(this.#state);
    this.#graph.scroller.focus();
  }

  /** @param {1 | -1} direction */
  visitMatch(direction) {
    this.#search.step(direction);
  }

  /** @param {string} panel */
  togglePanel(panel) {
    byId(`show-${panel}`, HTMLInputElement).click();
    const first =
      this.#state.panel === panel && byId(panel, HTMLElement).querySelector('[tabindex="0"]');
    (first instanceof HTMLElement ? first : this.#graph.scroller).focus();
  }

  /**
   * Undoes one thing. The search field or the timeline goes first if it has the keys.
   * @param {EventTarget | null} target
   */
  back(target) {
    const { zoom, query, chosen, view, wait, range } = this.#state;
    if (range && target === byId("activity", HTMLElement)) this.#set({ range: undefined });
    else if (query && target === this.#search.field) this.#setQuery("", this.#state.isRegex, "");
    else if (zoom.length) this.#set({ zoom: [] });
    else if (query) this.#setQuery("", this.#state.isRegex, "");
    else if (needsFunction(view) || view === "wakers") this.#set({ view: "icicle", chosen: -1 });
    else if (chosen >= 0) this.#set({ chosen: -1 });
    else if (wait) this.#set({ wait: "" });
    else this.#set({ range: undefined });
    this.#graph.scroller.focus();
  }

  /**
   * @param {string} query
   * @param {boolean} isRegex
   */
  #setQuery(query, isRegex, series = query && "query") {
    const { view, chosen } = this.#state;
    this.#set({ query, isRegex, chosen: needsFunction(view) ? chosen : -1 }, series);
  }

  /** @param {string} view */
  #chooseView(view) {
    const state = this.#state;
    const chosen = needsFunction(view) ? this.#model.subject(state) : state.chosen;
    const hasSameCalls = [view, state.view].every((each) => each === "icicle" || each === "flame");
    if (needsFunction(view) && chosen < 0) showControls(state);
    else this.#set({ view, chosen, zoom: hasSameCalls ? state.zoom : [] });
  }

  /** @param {number} chosen */
  #chooseFunction(chosen) {
    const { zoom } = this.#state;
    const state = {
      ...this.#state,
      chosen,
      zoom: zoom[0] === this.#model.event(this.#state) ? [zoom[0]] : [],
    };
    const { tree, sides } = this.#model.graph(state).view;
    // If it is new or gone, one side has no boxes for it.
    const samples = needsFunction(state.view)
      ? tree.totalSamples
      : this.#model.matches(state)?.samples;
    this.#set(sides && !samples?.[ROOT] ? { ...state, side: "both" } : state);
  }

  /**
   * @param {Partial<State>} change
   * @param {string} [series] Changes of one series make one step of the history.
   */
  #set(change, series = "") {
    this.#show({ ...this.#state, ...change });
    this.#address.write(this.#state, series);
  }

  /** @param {State} wanted */
  #show(wanted) {
    const model = this.#model;
    const { view, focus } = model.graph(wanted);
    // The selection or a switch may have taken away the end of the zoom.
    const path = pathOf(view.tree, focus);
    const state = String(path) === String(wanted.zoom) ? wanted : { ...wanted, zoom: path };
    const matches = model.matches(wanted);
    this.#state = state;
    showControls(state);
    showStatus(this.#profile, state, view, focus);
    this.#menus.show(state.pid, state.tid);
    this.#search.show(state, view, matches);
    this.#chart?.show(state.range, model.activity(state), model.markedActivity(state));
    this.#showPanel(state);
    this.#showGraph(view, focus);
    this.#graph.highlight(matches);
  }

  #showGraph = memo((/** @type {View} */ view, /** @type {number} */ focus) =>
    this.#graph.show(view, focus),
  );
  #showSource = memo(showSource);
  #showWaits = memo((/** @type {Amounts} */ amounts, /** @type {string} */ wait) =>
    this.#waits?.show(amounts, wait),
  );

  /** @param {State} state */
  #showPanel(state) {
    const model = this.#model;
    const event = this.#profile.labels[model.event(state)];
    for (const note of document.querySelectorAll(".of-event")) {
      note.textContent = event ? `Only ${event.name}. Zoom to another event to see that one.` : "";
    }
    if (state.panel === "functions") {
      this.#table.show(model.wholeTrees(state), model.functions, model.queried(state), state);
    } else if (state.panel === "waits") {
      this.#showWaits(model.amountsOfAllWaits(state), state.wait);
    } else if (state.panel === "source") {
      this.#showSource(
        this.#profile,
        model.stacks(state),
        model.amountsOfEvent(state),
        model.labelsOfSubject(state),
      );
    }
  }
}
