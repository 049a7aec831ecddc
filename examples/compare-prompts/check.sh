#!/bin/sh
# Each task is named after its sum, as in 12x13.
test "$(cat answer.txt)" = "$((${ESPALIER_TASK%x*} * ${ESPALIER_TASK#*x}))"
