// The lines of one function: the samples of each, among the excerpts of its file that the page has.

import { byId, textElement } from "./dom.js";
import { formatQuantity, formatShare } from "./format.js";
import { scoreLines } from "./lines.js";
import { cellOf } from "./rows.js";

/** @import { Amounts, Profile, SourceFile } from "./profile.js" */
/** @import { Stacks } from "./stacks.js" */

const CONTEXT_LINES = 3;

/**
 * The lines with samples, and those around them that the page has the text of.
 * @param {number[]} sampled
 * @param {SourceFile | undefined} file
 */
function linesToShow(sampled, file) {
  const lines = new Set(sampled);
  for (const line of sampled) {
    for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++) {
      if (file?.lines.has(near)) lines.add(near);
    }
  }
  return [...lines].sort((a, b) => a - b);
}

/**
 * @param {Profile} profile
 * @param {string} path
 * @param {SourceFile | undefined} file
 * @param {number[]} sampled
 */
function remarkOn({ source, amountsBefore }, path, file, sampled) {
  if (amountsBefore) return "A comparison has no lines.";
  if (!sampled.length) return "No lines are known for this function in the selected samples.";
  if (!source) return "This page was written without source.";
  if (file?.remark) return `${path} ${file.remark}.`;
  const isWhole = sampled.every((line) => file?.lines.has(line));
  return isWhole ? "" : "The page has no room for the text of all these lines.";
}

/**
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Amounts} amounts
 * @param {boolean[]} isChosen By label: those of one function.
 */
export function showSource(profile, stacks, amounts, isChosen) {
  const label = profile.labels[isChosen.indexOf(true)];
  const file = profile.source?.fileOfLabel.find((each, id) => each && isChosen[id]);
  const scores = scoreLines(stacks, amounts, isChosen);
  const sampled = [...scores.keys()];
  byId("source-name", HTMLElement).textContent = label?.name ?? "";
  byId("source-file", HTMLElement).textContent = label?.file ?? "";
  const remark = byId("source-remark", HTMLElement);
  remark.textContent = remarkOn(profile, label?.file, file, sampled);
  remark.className = file?.hasChanged ? "warning" : "";

  const whole = amounts.weight.reduce((a, b) => a + b, 0);
  const most = [...scores.values()].reduce((a, { total }) => Math.max(a, total), 0);
  const rows = linesToShow(sampled, file).map((line, i, lines) => {
    const { self = 0, total = 0 } = scores.get(line) ?? {};
    const row = document.createElement("tr");
    for (const weight of [self, total]) {
      const cell = row.appendChild(cellOf(weight ? formatShare(weight, whole) : "", ""));
      if (weight) cell.title = formatQuantity(profile, weight);
    }
    row.append(cellOf(String(line), "line"), cellOf("", "code"));
    row.lastChild?.appendChild(textElement("code", file?.lines.get(line) ?? ""));
    row.classList.toggle("after-gap", i > 0 && lines[i - 1] < line - 1);
    row.classList.toggle("sampled", total > 0);
    row.classList.toggle("hottest", total === most);
    row.style.setProperty("--heat", `${(100 * total) / most}%`);
    return row;
  });
  const body = byId("source-rows", HTMLTableSectionElement);
  body.replaceChildren();
  for (const row of rows) body.append(row);
  const hottest = rows.find((row) => row.classList.contains("hottest"));
  const scroller = byId("source-lines", HTMLElement);
  scroller.scrollTo(0, (hottest?.offsetTop ?? 0) - scroller.clientHeight / 2);
}
