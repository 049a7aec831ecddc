#!/bin/sh
# shellcheck source=/dev/null
. ./text.sh
got=$(words "one  two three")
[ "$got" = 3 ] || { echo "expected 3, got $got"; exit 1; }
