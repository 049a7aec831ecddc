// The parts of the page that need no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { layout, NODE } from "../page/lib/layout.js";
import { files } from "../page/lib/patch.js";
import { duration, spent } from "../page/lib/text.js";
import { World } from "./support.js";

test("in any plan no tasks overlap, each is right of its needs, and no edge passes behind one", () => {
  let seed = 1;
  const below = (/** @type {number} */ limit) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  for (let round = 0; round < 200; round++) {
    const tasks = Array.from({ length: 1 + below(30) }, (_, at) => ({
      id: `t${at}`,
      needs: [...new Set(Array.from({ length: at ? below(4) : 0 }, () => `t${below(at)}`))],
    }));
    const { nodes, edges, width, height } = layout(tasks, below(1500));
    const boxes = [...nodes.values()];
    assert.equal(edges.length, tasks.flatMap((task) => task.needs).length);
    for (const a of boxes) {
      assert.ok(a.x > 0 && a.y > 0 && a.x + NODE.width < width && a.y + NODE.height < height);
      assert.ok(boxes.every((b) => a === b || Math.abs(a.x - b.x) > NODE.width || Math.abs(a.y - b.y) > NODE.height));
    }
    for (const { from, to, path } of edges) {
      let [x, y] = [0, 0];
      for (const [, move, rest] of path.matchAll(/([MHC])([^MHC]+)/g)) {
        const numbers = rest.split(" ").map(Number);
        const hides = (/** @type {{x: number, y: number}} */ box) =>
          box.x >= x && box.x < numbers[0] && y >= box.y && y <= box.y + NODE.height;
        if (move === "H") assert.ok(!boxes.some(hides), `${from} to ${to} in round ${round}`);
        [x, y] = move === "H" ? [numbers[0], y] : numbers.slice(-2);
      }
      assert.deepEqual({ x, y: y - NODE.height / 2 }, nodes.get(to));
      assert.ok((nodes.get(from)?.x ?? Infinity) < x);
    }
  }
});

test("a real patch is read with its odd names, renames and lines that look like headers", async (t) => {
  const world = new World({ "old name": "kept\n".repeat(9), "a b/c.txt": "one\n-- two\nthree", gone: "x\n" });
  t.after(() => world.end());
  world.git("mv", "old name", "new näme");
  world.git("rm", "-q", "gone");
  world.write("shop/a b/c.txt", "one\n++ b/2\ndiff --git a/x b/x\nthree");
  world.write('shop/"語".bin', "\0");
  world.git("add", "-A");
  const read = files(world.git("diff", "--cached", "-M"));
  assert.deepEqual(
    read.map(({ name, notes, added, removed }) => [name, notes.join(), added, removed]),
    [
      ['"語".bin', "new file,binary", 0, 0],
      ["a b/c.txt", "", 2, 1],
      ["gone", "deleted", 0, 1],
      ["new näme", "renamed from old name", 0, 0],
    ],
  );
  assert.deepEqual(read[1].lines[5], { kind: "same", text: "three", old: 3, new: 4 });
});

test("times and costs are brief, and tokens with no price are not passed off as free", () => {
  assert.deepEqual([12, 3450, 59_999, 125_000, 3_600_000, 9e7].map(duration), [
    "12ms",
    "3.4s",
    "59s",
    "2m 5s",
    "1h",
    "1d 1h",
  ]);
  assert.equal(spent({ cost_usd: 0.0421, unpriced_tokens: 12_300 }), "$0.042 + 12K tokens");
  assert.equal(spent({ cost_usd: null, unpriced_tokens: 7 }), "7 tokens");
});
