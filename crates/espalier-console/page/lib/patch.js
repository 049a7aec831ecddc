// Reads a patch as git prints it.

/**
 * @typedef {{kind: "added" | "removed" | "same" | "hunk", text: string, old?: number, new?: number}} Line
 * @typedef {{name: string, notes: string[], lines: Line[], added: number, removed: number}} File
 */

/** @param {string} patch @returns {File[]} */
export function files(patch) {
  return patch
    .split(/(?:^|\n)diff --git /)
    .slice(1)
    .map((section) => {
      const [names, ...rest] = section.replace(/\n$/, "").split("\n");
      // Unless it was renamed, the file is named twice, as `a/NAME b/NAME`.
      const name = unquoted(names.slice((names.length + 1) / 2)).slice(2);
      /** @type {File} */
      const file = { name, notes: [], lines: [], added: 0, removed: 0 };
      let [old, current] = [0, 0];
      for (const line of rest) {
        const [hunk, text] = [/^@@ -(\d+)\S* \+(\d+)/.exec(line), line.slice(1).replace(/\r$/, "")];
        if (hunk) {
          [old, current] = [Number(hunk[1]), Number(hunk[2])];
          file.lines.push({ kind: "hunk", text: line.replace(/\r$/, "") });
        } else if (!file.lines.length) {
          readHeader(file, line);
        } else if (line[0] === "+") {
          file.added++;
          file.lines.push({ kind: "added", text, new: current++ });
        } else if (line[0] === "-") {
          file.removed++;
          file.lines.push({ kind: "removed", text, old: old++ });
        } else {
          file.lines.push(
            line[0] === "\\" ? { kind: "hunk", text: line } : { kind: "same", text, old: old++, new: current++ },
          );
        }
      }
      return file;
    });
}

/** @type {Record<string, string>} */
const UNUSUAL_FILES = { 100755: "executable", 120000: "symbolic link", 160000: "submodule" };

/** @param {File} file @param {string} line */
function readHeader(file, line) {
  const [, what, value] = /^(rename to|rename from|new file|deleted file|new mode|Binary files) (.*)/.exec(line) ?? [];
  if (what === "rename to") file.name = unquoted(value);
  else if (what === "rename from") file.notes.push(`renamed from ${unquoted(value)}`);
  else if (what === "new mode") file.notes.push(`now ${UNUSUAL_FILES[value] ?? "not executable"}`);
  else if (what === "Binary files") file.notes.push("binary");
  else if (what === "new file") file.notes.push(`new ${UNUSUAL_FILES[value.slice(-6)] ?? "file"}`);
  else if (what === "deleted file") file.notes.push("deleted");
}

/** Git quotes an unusual name, and writes its bytes in octal. @param {string} name */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  /** @param {string} run */
  const bytes = (run) => Uint8Array.from(run.split("\\").slice(1), (octal) => Number.parseInt(octal, 8));
  return name
    .slice(1, -1)
    .replace(/\\(["\\])|(?:\\[0-7]{3})+/g, (run, itself) => itself ?? new TextDecoder().decode(bytes(run)));
}
