#!/bin/sh
# shellcheck source=/dev/null
. ./text.sh
got=$(median 9 1 5)
[ "$got" = 5 ] || { echo "expected 5, got $got"; exit 1; }
