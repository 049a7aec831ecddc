#!/bin/sh
# shellcheck source=/dev/null
. ./text.sh
got=$(slug "Hello, World!")
[ "$got" = hello-world ] || { echo "expected hello-world, got $got"; exit 1; }
