#!/bin/sh
# Reports each file in todo/ as an item. An edit changes its checksum, which makes a new version.
set -eu
json() { printf '%s' "$1" | tr -d '\000-\037' | sed 's/[\\"]/\\&/g'; }

comma=
printf '{"items": ['
for file in todo/*; do
    [ -f "$file" ] || continue
    printf '%s{"id": "%s", "version": "%s", "title": "%s"}' \
        "$comma" "$(json "${file#todo/}")" "$(cksum <"$file")" "$(json "$(head -n 1 "$file")")"
    comma=,
done
printf ']}\n'
