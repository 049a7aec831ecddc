#!/bin/sh
# Reports each file in todo/ as an item. An edit changes its checksum, which makes a new version.
set -eu
json() { printf '%s' "$1" | tr -d '\000-\037' | sed 's/[\\"]/\\&/g'; }

comma=
printf '{"items": ['
for file in todo/*; do
    # The tool may move a file at any moment, so each is read once.
    text=$(cat "$file" 2>/dev/null) || continue
    printf '%s{"id": "%s", "version": "%s", "title": "%s"}' \
        "$comma" "$(json "${file#todo/}")" "$(printf '%s\n' "$text" | cksum)" "$(json "$(printf '%s\n' "$text" | head -n 1)")"
    comma=,
done
printf ']}\n'
