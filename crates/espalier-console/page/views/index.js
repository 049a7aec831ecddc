// To add a view, write a module like these and list it here. If it is to have a tab, list that too.

import { evals } from "./evals.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { task } from "./task.js";
import { tasks } from "./tasks.js";

/** @type {Map<string, View<any>>} */
export const VIEWS = new Map(Object.entries({ tasks, task, runs, run, evals }));

/** Each opens the view of its name. */
export const SECTIONS = { tasks: "Tasks", runs: "Runs", evals: "Evals" };

/** What a section's views are about. @param {Pulse | undefined} pulse @param {string | undefined} section */
export const subjectsOf = (pulse, section) => (section === "evals" ? pulse?.experiments : pulse?.plans) ?? [];
