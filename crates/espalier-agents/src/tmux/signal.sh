#!/bin/sh
# Tells Espalier how an agent in tmux is getting on.

case ${1-} in
done | failed | unavailable | waiting | working | exited) ;;
*)
    echo "usage: \$ESPALIER_SIGNAL done|failed|unavailable|waiting|working [TEXT, or - for standard input]" >&2
    exit 64
    ;;
esac

cd "${0%/*}" && text=$(mktemp text.XXXXXX) || exit
if [ "${2-}" = - ]; then cat; else printf %s "${2-}"; fi >"$text"
# One short line is written whole, however many signals come at once.
echo "$1 $text" >signals
