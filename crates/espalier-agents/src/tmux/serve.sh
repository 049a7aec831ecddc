#!/bin/sh
# Runs in a turn's own folder, under the supervisor. Starts the tmux server, and prints each signal
# from inside it as a line of JSON. Its argument is the workspace, as a tmux format.

tmux() {
    # A socket's path must be short, and this folder's may not be.
    command tmux -u -S socket -f tmux.conf "$@"
}

# shellcheck disable=SC2317 # The trap calls it.
finish() {
    # The last screen goes to standard error, for the transcript.
    tmux capture-pane -p -J -S -200 -t agent:0 2>/dev/null | sed 's/ *$//; /^$/d' >&2
    tmux kill-server 2>/dev/null
}

trap finish EXIT
trap 'exit 143' TERM

mkfifo signals || exit
exec 3<>signals
while read -r word text; do
    printf '{"signal": "%s", "hex": "%s"}\n' "$word" "$(tail -c 1048576 "$text" | od -An -v -tx1 | tr -d ' \n')"
    rm -f "$text"
done <&3 &

tmux new-session -d -s agent -x 120 -y 40 -c "$1" sh "$PWD/pane" 3>&- || exit
echo '{"signal": "open"}'
# Nothing is ever sent on this channel, so it returns when the server ends.
tmux wait-for nothing &
wait $! 2>/dev/null
