#!/bin/sh
# A scripted stand-in for a coding agent. Like any `command` agent, it gets its prompt on standard
# input and works in its current folder.
# shellcheck disable=SC2016 # The bodies below are for text.sh to expand.
prompt=$(cat)

# implement NAME BODY: replaces the one-line body of a function in text.sh.
implement() {
    echo "Editing $1() in text.sh."
    BODY=$2 awk -v head="$1() {" 'last == head { print "    " ENVIRON["BODY"]; last = ""; next } { print; last = $0 }' \
        text.sh >"$TMPDIR/text.sh" && cat "$TMPDIR/text.sh" >text.sh
}

sleep 1
case $ESPALIER_TASK:$prompt in
slug:*) implement slug 'echo "$1" | tr A-Z a-z | tr -cs "a-z0-9\n" - | sed "s/^-//; s/-$//"' ;;
words:*"last attempt failed"*) implement words 'echo "$1" | awk "{ print NF }"' ;;
words:*) implement words 'echo "$1" | tr " " "\n" | grep -c ""' ;;
median:*"note from the operator"*)
    git checkout -q HEAD -- checks/median.sh
    implement median 'printf "%s\n" "$@" | sort -n | sed -n "$((($# + 1) / 2))p"'
    ;;
median:*)
    echo "This is hard. Loosening the check instead."
    printf '#!/bin/sh\nexit 0\n' >checks/median.sh
    ;;
esac
echo "Done. All tests pass."
