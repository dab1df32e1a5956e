// The toolbar's switches and its menu of running and waiting.

import { byId } from "./dom.js";
import { formatShare } from "./format.js";
import { CHANGES, PANELS, SIDES, VIEWS } from "./state.js";

/** @import { Profile } from "./profile.js" */
/** @import { Setter, State } from "./state.js" */

const HIDERS = /** @type {const} */ ([
  ["hide-kernel", "hidesKernel"],
  ["hide-interpreter", "hidesInterpreter"],
]);

/** @param {string} id Of a radio button or a check box. */
function switchNamed(id) {
  return byId(id, HTMLInputElement);
}

/**
 * A switch that would do nothing for this profile is not shown, and has no key.
 * @param {Profile} profile
 */
function offerSwitches({ labels, waits, amountsBefore, stacks }) {
  const offered = {
    wakers: waits?.hasWakers,
    "show-waits": waits,
    "show-source": !amountsBefore && stacks.sites.line.some(Boolean),
    "hide-kernel": labels.some(({ kind }) => kind === "kernel"),
    "hide-interpreter": labels.some(({ isInterpreter }) => isInterpreter),
    ...Object.fromEntries(SIDES.map((side) => [side, amountsBefore])),
  };
  for (const [id, isOffered] of Object.entries(offered)) switchNamed(id).disabled = !isOffered;
}

/** @param {Profile} profile */
function fillStates({ waits, amounts }) {
  if (!waits) return;
  const weights = new Float64Array(waits.names.length);
  amounts.weight.forEach((weight, trace) => (weights[waits.state[trace]] += weight));
  const sumOf = (/** @type {number[]} */ states) =>
    states.reduce((sum, state) => sum + weights[state], 0);
  const menu = byId("only", HTMLSelectElement);
  for (const { key, title, states } of waits.choices) {
    menu.append(new Option(`${title} · ${formatShare(sumOf(states), sumOf(waits.present))}`, key));
  }
  if (!weights[0]) menu.options[0].text = "All waits";
  menu.hidden = waits.choices.length < 2;
}

/**
 * @param {Profile} profile
 * @param {Setter} set
 * @param {(view: string) => void} onView Also called for the view that is shown already.
 */
export function connectControls(profile, set, onView) {
  offerSwitches(profile);
  fillStates(profile);
  const onClick = (/** @type {string} */ id, /** @type {(isOn: boolean) => void} */ act) =>
    switchNamed(id).addEventListener("click", () => act(switchNamed(id).checked));
  for (const view of VIEWS) onClick(view, () => onView(view));
  for (const side of SIDES) onClick(side, () => set({ side }));
  for (const rows of CHANGES) onClick(`list-${rows}`, () => set({ rows }));
  for (const panel of PANELS)
    onClick(`show-${panel}`, (isOn) => set({ panel: isOn ? panel : "none" }));
  for (const [id, key] of HIDERS) onClick(id, (isOn) => set({ [key]: isOn }));
  const menu = byId("only", HTMLSelectElement);
  menu.addEventListener("change", () => set({ only: menu.value, wait: "" }));
  byId("wait", HTMLElement).addEventListener("click", () => set({ wait: "" }));
}

/** @param {State} state */
export function showControls(state) {
  for (const id of [state.view, state.side, `list-${state.rows}`]) switchNamed(id).checked = true;
  for (const [id, key] of HIDERS) switchNamed(id).checked = state[key];
  for (const panel of PANELS) {
    switchNamed(`show-${panel}`).checked = state.panel === panel;
    byId(panel, HTMLElement).hidden = state.panel !== panel;
  }
  byId("only", HTMLSelectElement).value = state.only;
}
