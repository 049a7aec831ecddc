// To add a view, write a module like these and list it here. If it is to have a tab, list that too.

import { run } from "./run.js";
import { runs } from "./runs.js";
import { task } from "./task.js";
import { tasks } from "./tasks.js";

/** @type {Map<string, View<any>>} */
export const VIEWS = new Map(Object.entries({ tasks, task, runs, run }));

/** Each opens the view of its name. */
export const SECTIONS = { tasks: "Tasks", runs: "Runs" };
