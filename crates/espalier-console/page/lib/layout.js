// Lays a plan out in columns, each task to the right of its needs, with edges that pass between the tasks.

export const NODE = { width: 216, height: 52 };
const GAP = { x: 64, y: 16 };
const MARGIN = 28;
const SWEEPS = 4;
/** Past this many, long edges are drawn straight, behind the tasks. */
const MOST_WAYPOINTS = 20_000;

/**
 * A task or, with no `id`, the place where the long edges from one task cross a column. `y` is its middle.
 * @typedef {{id?: string, column: number, y: number, before: Slot[], after: Slot[]}} Slot
 * @typedef {{id: string, needs: string[]}} Task
 * @typedef {{x: number, y: number}} Point
 * @typedef {{from: string, to: string, path: string}} Edge
 * @typedef {{width: number, height: number, nodes: Map<string, Point>, edges: Edge[]}} Layout
 */

/** @param {Task[]} tasks each after its needs @param {number} room the width to fill @returns {Layout} */
export function layout(tasks, room) {
  const { slots, columns, routes } = connect(tasks);
  untangle(columns);
  align(columns);

  const all = columns.flat();
  const top = all.reduce((least, slot) => Math.min(least, slot.y - heightOf(slot) / 2), Infinity);
  for (const slot of all) slot.y = Math.round(slot.y - top + MARGIN);
  const bottom = all.reduce((most, slot) => Math.max(most, slot.y + heightOf(slot) / 2 + 2 * GAP.y), MARGIN);

  // Tasks with no edge at all go in a grid below the rest.
  const fitting = Math.floor((room - 2 * MARGIN + GAP.x) / (NODE.width + GAP.x));
  const across = Math.max(1, fitting);
  const loose = [...slots.values()].filter(isLoose);
  loose.forEach((slot, at) => {
    slot.column = at % across;
    slot.y = bottom + Math.floor(at / across) * (NODE.height + GAP.y) + NODE.height / 2;
  });

  const nodes = new Map([...slots].map(([id, slot]) => [id, { x: leftOf(slot), y: slot.y - NODE.height / 2 }]));
  return {
    width: [...nodes.values()].reduce((most, node) => Math.max(most, node.x + NODE.width), 0) + MARGIN,
    height: [...all, ...loose].reduce((most, slot) => Math.max(most, slot.y + heightOf(slot) / 2), 0) + MARGIN,
    nodes,
    edges: routes.map(({ from, to, route }) => ({ from, to, path: pathThrough(route) })),
  };
}

/** @param {Task[]} tasks */
function connect(tasks) {
  /** @type {Map<string, Slot>} */
  const slots = new Map();
  /** @type {Map<Slot, Slot[]>} Each task, then its waypoints. */
  const trails = new Map();
  const routes = [];
  let waypoints = 0;
  for (const task of tasks) {
    const needs = [...new Set(task.needs)].flatMap((need) => slots.get(need) ?? []);
    const slot = newSlot(
      needs.reduce((most, need) => Math.max(most, need.column + 1), 0),
      task.id,
    );
    slots.set(task.id, slot);
    trails.set(slot, [slot]);
    for (const need of needs) {
      const trail = trails.get(need) ?? [];
      const span = slot.column - need.column;
      for (; trail.length < span && waypoints < MOST_WAYPOINTS; waypoints++) {
        trail.push(join(trail[trail.length - 1], newSlot(need.column + trail.length)));
      }
      const route = trail.slice(0, span);
      route.push(join(route[route.length - 1], slot));
      routes.push({ from: need.id ?? "", to: task.id, route });
    }
  }
  /** @type {Slot[][]} */
  const columns = [];
  for (const slot of [...trails.values()].flat().filter((slot) => !isLoose(slot))) {
    columns[slot.column] ??= [];
    slot.y = columns[slot.column].push(slot);
  }
  return { slots, columns, routes };
}

/** @param {number} column @param {string} [id] @returns {Slot} */
const newSlot = (column, id) => ({ id, column, y: 0, before: [], after: [] });
/** @param {Slot} slot */
const isLoose = (slot) => slot.before.length + slot.after.length === 0;
/** @param {Slot} slot */
const heightOf = (slot) => (slot.id === undefined ? 0 : NODE.height);
/** @param {Slot} slot */
const leftOf = (slot) => MARGIN + slot.column * (NODE.width + GAP.x);
/** @param {Slot[]} slots @param {number} otherwise */
const middle = (slots, otherwise) =>
  slots.length ? slots.reduce((sum, it) => sum + it.y, 0) / slots.length : otherwise;

/** @param {Slot} from @param {Slot} to */
function join(from, to) {
  from.after.push(to);
  to.before.push(from);
  return to;
}

/** Visits the columns back and forth, ending forth. @param {Slot[][]} columns @param {(column: Slot[], wishes: Map<Slot, number>) => void} visit */
function sweep(columns, visit) {
  for (let pass = 0; pass <= SWEEPS; pass++) {
    const isForth = pass % 2 === 0;
    for (const column of isForth ? columns : [...columns].reverse()) {
      visit(column, new Map(column.map((slot) => [slot, middle(isForth ? slot.before : slot.after, slot.y)])));
    }
  }
}

/** Orders each column by where its neighbours are, so that few edges cross. @param {Slot[][]} columns */
function untangle(columns) {
  sweep(columns, (column, wishes) => {
    column.sort((a, b) => (wishes.get(a) ?? 0) - (wishes.get(b) ?? 0));
    column.forEach((slot, at) => {
      slot.y = at - column.length / 2;
    });
  });
}

/** Moves each slot level with its neighbours. Slots that would overlap move together. @param {Slot[][]} columns */
function align(columns) {
  sweep(columns, (column, wishes) => {
    /** @type {number[]} Where each would be in a tight stack. */
    const stacked = [];
    /** @type {{size: number, shift: number}[]} */
    const blocks = [];
    column.forEach((slot, at) => {
      stacked[at] = at ? stacked[at - 1] + (heightOf(column[at - 1]) + heightOf(slot)) / 2 + GAP.y : 0;
      const block = { size: 1, shift: (wishes.get(slot) ?? 0) - stacked[at] };
      for (let last = blocks.at(-1); last && last.shift > block.shift; last = blocks.at(-1)) {
        block.shift = (block.shift * block.size + last.shift * last.size) / (block.size + last.size);
        block.size += last.size;
        blocks.pop();
      }
      blocks.push(block);
    });
    const shifts = blocks.flatMap((block) => Array(block.size).fill(block.shift));
    column.forEach((slot, at) => {
      slot.y = stacked[at] + shifts[at];
    });
  });
}

/** @param {Slot[]} route */
function pathThrough(route) {
  let path = `M${leftOf(route[0]) + NODE.width} ${route[0].y}`;
  route.slice(1).forEach((slot, at) => {
    const [x, from] = [leftOf(slot), route[at].y];
    if (from !== slot.y) path += `H${x - GAP.x}C${x - GAP.x / 2} ${from} ${x - GAP.x / 2} ${slot.y} ${x} ${slot.y}`;
  });
  return `${path}H${leftOf(route[route.length - 1])}`;
}
