#!/bin/sh
# Slips more often on larger numbers, and a third as often when it is told to check its work.
# Its luck is a checksum of the task and the trial's number, so every run gives the same figures.
prompt=$(cat)
left=${ESPALIER_TASK%x*}
right=${ESPALIER_TASK#*x}
case $prompt in
  *"Check your answer"*) slips=$((left / 3)) ;;
  *) slips=$left ;;
esac
luck=$(echo "$ESPALIER_TASK $slips $ESPALIER_TRIAL $ESPALIER_ATTEMPT" | cksum | cut -d ' ' -f 1)
if [ $((luck % 100)) -lt "$slips" ]; then
  echo $((left * right + 10)) > answer.txt
else
  echo $((left * right)) > answer.txt
fi
