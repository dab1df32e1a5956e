// Which calls get a box at one zoom and width, and where.

import { ROOT } from "./tree.js";

/** @import { Tree } from "./tree.js" */

const MIN_BOX_WIDTH = 1;

export class Layout {
  /**
   * @param {Tree} tree
   * @param {number} focus The call that fills the width.
   * @param {number} width In pixels of the canvas, like all positions here.
   */
  constructor(tree, focus, width) {
    this.tree = tree;
    this.focus = focus;
    this.width = width;
    this.scale = width / tree.total[focus];
    /** @type {number[][]} The calls at each depth, from left to right. */
    this.rows = [];

    for (let call = focus; call !== ROOT; call = tree.parent[call]) {
      this.rows.push([tree.parent[call]]);
    }
    this.rows.reverse();
    for (let call = focus; call < focus + tree.size[focus];) {
      if (tree.total[call] * this.scale >= MIN_BOX_WIDTH) {
        (this.rows[tree.depth[call]] ??= []).push(call);
        call++;
      } else {
        call += tree.size[call];
      }
    }
  }

  /**
   * The left and right edge of a box. Callers of the focus are cut to the width.
   * @param {number} call
   */
  edges(call) {
    const { start, total } = this.tree;
    const offset = start[call] - start[this.focus];
    return [
      Math.max(0, Math.round(offset * this.scale)),
      Math.min(this.width, Math.round((offset + total[call]) * this.scale)),
    ];
  }

  /**
   * @param {number} x
   * @param {number} depth
   */
  callAt(x, depth) {
    return this.rows[depth]?.find((call) => {
      const [left, right] = this.edges(call);
      return x >= left && x < right;
    });
  }
}
