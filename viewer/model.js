// Works out what a state shows. Each step is done again only when its own inputs have changed.

import { largerOf } from "./comparison.js";
import { functionsOf, scoreFunctions } from "./functions.js";
import { memo } from "./memo.js";
import { reversedShape, reversedStops } from "./reversal.js";
import { findMatches, forwardStops, matchLabels } from "./search.js";
import { activityOf, amountsIn, keepAmounts, keptTraces, unitsOf } from "./selection.js";
import { forwardShape, orderByName } from "./shape.js";
import { calleesOf, callersOf, eventsOf, hideFrames, hideInPath, nearestSites } from "./stacks.js";
import { isReversed, needsFunction } from "./state.js";
import { ROOT, buildTree, followPath } from "./tree.js";

/** @import { View } from "./graph.js" */
/** @import { Amounts, Profile } from "./profile.js" */
/** @import { Range } from "./selection.js" */
/** @import { Shape } from "./shape.js" */
/** @import { Stacks } from "./stacks.js" */
/** @import { State } from "./state.js" */

/**
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Shape} shape
 * @param {Amounts} widths
 * @param {Amounts} selected
 * @returns {Omit<View, "growsUp">}
 */
function weigh(profile, stacks, shape, widths, selected) {
  const { amountsBefore, comparesShares } = profile;
  const treeOf = (/** @type {Amounts} */ amounts) => buildTree(profile, stacks, shape, amounts);
  const after = treeOf(selected);
  if (!amountsBefore) return { tree: after };
  const before = treeOf(amountsBefore);
  const tree = [before, after].find(({ amounts }) => amounts === widths) ?? treeOf(widths);
  return { tree, sides: { before, after, byShares: comparesShares } };
}

/**
 * @param {Profile} profile
 * @param {Amounts} amounts
 * @param {number} event A label, or -1 if there is only one event.
 */
function keepEvent({ labels, stacks: { sites, ends } }, amounts, event) {
  if (event < 0) return amounts;
  const events = eventsOf(labels, sites);
  return keepAmounts(
    amounts,
    Uint8Array.from(ends, (end) => Number(sites.label[events[end]] === event)),
  );
}

/**
 * @param {Profile} profile
 * @param {Amounts} selected
 * @param {string} side
 */
function widthsOf({ amountsBefore, comparesShares }, selected, side) {
  if (!amountsBefore || side === "after") return selected;
  return side === "before" ? amountsBefore : largerOf(amountsBefore, selected, comparesShares);
}

/**
 * The weight over time of each state; or, with `marked`, of the stacks that have such a label.
 * @param {Profile} profile
 * @param {Float64Array} units By trace.
 * @param {Uint8Array | undefined} kept By trace.
 * @param {{stacks: Stacks, labels: boolean[]}} [marked]
 */
function chartOf({ timeline, waits }, units, kept, marked) {
  if (!timeline) return [];
  const nearest = marked && nearestSites(marked.stacks.sites, marked.labels);
  const wanted = units.map((unit, trace) =>
    (!kept || kept[trace]) && (!nearest || nearest[marked.stacks.ends[trace]]) ? unit : 0,
  );
  if (waits && !marked) return activityOf(timeline, wanted, waits.state, waits.names.length);
  return activityOf(timeline, wanted, new Uint8Array(units.length), 1);
}

export class Model {
  #profile;
  #order;
  #units;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#profile = profile;
    this.#order = orderByName(profile.labels);
    this.#units = profile.timeline
      ? unitsOf(profile.amounts, profile.timeline)
      : new Float64Array();
  }

  #functions = memo(functionsOf);
  #ranks = memo((/** @type {number[]} */ order) => {
    const ranks = new Uint32Array(order.length);
    order.forEach((label, rank) => (ranks[label] = rank));
    return ranks;
  });
  #inRange = memo((/** @type {Range | undefined} */ range) => {
    const { timeline, amounts } = this.#profile;
    return timeline && range ? amountsIn(timeline, this.#units, range) : amounts;
  });
  #kept = memo(keptTraces);
  #selected = memo(keepAmounts);
  #keptOfAllWaits = memo(keptTraces);
  #selectedOfAllWaits = memo(keepAmounts);
  #ofEvent = memo(keepEvent);
  #widths = memo(widthsOf);
  #labelsOfFunction = memo((/** @type {number} */ label) =>
    this.functions.map((id) => id >= 0 && id === this.functions[label]),
  );
  #labelsOfSubject = memo((/** @type {number} */ label) =>
    this.functions.map((id) => id >= 0 && id === label),
  );
  #queried = memo(matchLabels);
  #shown = memo(hideFrames);
  #wakers = memo((/** @type {Int32Array} */ ends) => ({ sites: this.#profile.stacks.sites, ends }));
  #shownWakers = memo(hideFrames);
  #callers = memo(callersOf);
  #callees = memo(calleesOf);
  #events = memo(eventsOf);
  #wholeShape = memo(forwardShape);
  #otherShape = memo(forwardShape);
  #reversedShape = memo(reversedShape);
  #wholeTrees = memo(weigh);
  #eventTrees = memo(weigh);
  #otherTrees = memo(weigh);
  #view = memo((/** @type {Omit<View, "growsUp">} */ trees, /** @type {boolean} */ growsUp) => ({
    ...trees,
    growsUp,
  }));
  #matches = memo(findMatches);
  #forwardStops = memo(forwardStops);
  #reversedStops = memo(reversedStops);
  #chart = memo(chartOf);
  #markedChart = memo(
    (
      /** @type {Uint8Array | undefined} */ kept,
      /** @type {Stacks} */ stacks,
      /** @type {boolean[]} */ labels,
    ) => chartOf(this.#profile, this.#units, kept, { stacks, labels })[0],
  );

  /** The function of each label. */
  get functions() {
    return this.#functions(this.#profile.labels);
  }

  /** @param {State} state */
  #keptTraces({ pid, tid, only, wait }) {
    return this.#kept(this.#profile, pid, tid, only, wait);
  }

  /** @param {State} state */
  #amounts(state) {
    return this.#selected(this.#inRange(state.range), this.#keptTraces(state));
  }

  /**
   * The table of waits goes on listing them all while one is chosen.
   * @param {State} state
   */
  amountsOfAllWaits({ range, pid, tid, only }) {
    const kept = this.#keptOfAllWaits(this.#profile, pid, tid, only, "");
    return this.#selectedOfAllWaits(this.#inRange(range), kept);
  }

  /**
   * Events do not add up, so a table has only one: that of the zoom, or else the first.
   * @param {State} state
   * @returns {number} Its label, or -1 if the profile has no other.
   */
  event({ zoom }) {
    const { labels, events, amountsBefore } = this.#profile;
    if (events.length < 2 || amountsBefore) return -1;
    return labels[zoom[0]]?.kind === "event"
      ? zoom[0]
      : labels.findIndex(({ kind }) => kind === "event");
  }

  /** @param {State} state */
  amountsOfEvent(state) {
    return this.#ofEvent(this.#profile, this.#amounts(state), this.event(state));
  }

  /**
   * The whole stacks, but for hidden frames.
   * @param {State} state
   */
  stacks({ hidesKernel, hidesInterpreter }) {
    return this.#shown(this.#profile.labels, this.#profile.stacks, hidesKernel, hidesInterpreter);
  }

  /** @param {State} state */
  #stacksOfView(state) {
    const { labels, waits } = this.#profile;
    const { view, chosen, hidesKernel, hidesInterpreter } = state;
    if (view === "wakers" && waits) {
      return this.#shownWakers(labels, this.#wakers(waits.wakerEnd), hidesKernel, hidesInterpreter);
    }
    const stacks = this.stacks(state);
    if (view === "callers") return this.#callers(stacks, this.#labelsOfFunction(chosen));
    return view === "callees"
      ? this.#callees(labels, stacks, this.#labelsOfFunction(chosen))
      : stacks;
  }

  /**
   * The trees of the whole stacks, which the table of functions goes by in every view.
   * @param {State} state
   */
  wholeTrees(state) {
    if (this.event(state) < 0) return this.#treesOfAllEvents(state);
    const [stacks, amounts] = [this.stacks(state), this.amountsOfEvent(state)];
    return this.#eventTrees(
      this.#profile,
      stacks,
      this.#wholeShape(this.#order, stacks),
      amounts,
      amounts,
    );
  }

  /** @param {State} state */
  #treesOfAllEvents(state) {
    const [stacks, amounts] = [this.stacks(state), this.#amounts(state)];
    const widths = this.#widths(this.#profile, amounts, state.side);
    return this.#wholeTrees(
      this.#profile,
      stacks,
      this.#wholeShape(this.#order, stacks),
      widths,
      amounts,
    );
  }

  /**
   * @param {State} state
   * @returns {{view: View, focus: number}}
   */
  graph(state) {
    const profile = this.#profile;
    const [stacks, amounts] = [this.#stacksOfView(state), this.#amounts(state)];
    const widths = this.#widths(profile, amounts, state.side);
    const zoom = hideInPath(profile.labels, state.zoom, state.hidesKernel, state.hidesInterpreter);
    if (isReversed(state.view)) {
      const [events, ranks] = [
        this.#events(profile.labels, stacks.sites),
        this.#ranks(this.#order),
      ];
      const { shape, focus } = this.#reversedShape(stacks, events, ranks, widths.weight, zoom);
      return {
        view: this.#view(this.#otherTrees(profile, stacks, shape, widths, amounts), false),
        focus,
      };
    }
    const trees =
      stacks === this.stacks(state)
        ? this.#treesOfAllEvents(state)
        : this.#otherTrees(profile, stacks, this.#otherShape(this.#order, stacks), widths, amounts);
    return {
      view: this.#view(trees, state.view === "flame"),
      focus: followPath(trees.tree, zoom),
    };
  }

  /**
   * The function that the user means: that of the zoom, the chosen one, or else the hottest.
   * @param {State} state
   * @returns {number} Or -1 if there is none.
   */
  subject(state) {
    const named = [state.chosen, ...state.zoom]
      .map((label) => this.functions[label])
      .filter((id) => id >= 0);
    if (named.length) return named[named.length - 1];
    const { self } = scoreFunctions(this.wholeTrees(state).tree, this.functions);
    const most = self.reduce((a, b) => Math.max(a, b));
    return most ? self.indexOf(most) : (this.functions.find((id) => id >= 0) ?? -1);
  }

  /** @param {State} state */
  labelsOfSubject(state) {
    return this.#labelsOfSubject(this.subject(state));
  }

  /** @param {State} state */
  queried({ query, isRegex }) {
    return this.#queried(this.#profile.labels, query, isRegex);
  }

  /**
   * The chosen function stands in for the query, unless the view is of that function anyway.
   * @param {State} state
   */
  #marked(state) {
    const marksFunction = state.chosen >= 0 && !needsFunction(state.view);
    return marksFunction ? this.#labelsOfFunction(state.chosen) : this.queried(state);
  }

  /** @param {State} state */
  matches(state) {
    const labels = this.#marked(state);
    return labels && this.#matches(this.graph(state).view.tree, labels);
  }

  /**
   * The matches to step through, the widest first.
   * @param {State} state
   */
  stops(state) {
    const matches = this.matches(state);
    if (!matches?.samples[ROOT]) return [];
    const { tree } = this.graph(state).view;
    const stops = isReversed(state.view)
      ? this.#reversedStops(tree.labels, tree.stacks, tree.amounts.weight, matches.labels)
      : this.#forwardStops(tree, matches.labels);
    return stops.sort((a, b) => b.weight - a.weight);
  }

  /**
   * The selected threads' weight in each slot of time.
   * @param {State} state
   */
  activity(state) {
    return this.#chart(this.#profile, this.#units, this.#keptTraces(state));
  }

  /**
   * The part of the activity that the search has found, or that is in the function of the view.
   * @param {State} state
   */
  markedActivity(state) {
    const labels =
      this.#marked(state) ?? (state.chosen >= 0 && this.#labelsOfFunction(state.chosen));
    const stacks = state.view === "wakers" ? this.#stacksOfView(state) : this.stacks(state);
    return labels ? this.#markedChart(this.#keptTraces(state), stacks, labels) : undefined;
  }
}
