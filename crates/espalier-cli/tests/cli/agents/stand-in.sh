#!/bin/sh
# A small agent that speaks the Agent Client Protocol. Its argument is a test's folder. It notes all that it
# hears in the probe file `heard`, and reads in `prompted.sh` for each prompt, which may use these functions.
# shellcheck disable=SC2317 # That script calls them.

P=$1/probe

send() { printf '{"jsonrpc": "2.0", %s}\n' "$1"; }
answer() { send "\"id\": $id, \"result\": $1"; }
refuse() { send "\"id\": $id, \"error\": {\"code\": $1, \"message\": \"$2\"}"; }
update() { send "\"method\": \"session/update\", \"params\": {\"sessionId\": \"s1\", \"update\": {\"sessionUpdate\": \"$1\", $2}}"; }
say() { update agent_message_chunk "\"content\": {\"type\": \"text\", \"text\": \"$(printf %s "$1" | sed 's/"/\\"/g')\"}"; }
finish() { answer '{"stopReason": "end_turn"}'; }
listen() { IFS= read -r line && printf '%s\n' "$line" >>"$P/heard"; }

# ask METHOD PARAMETERS: leaves the client's reply in $line.
ask() {
    send "\"id\": 7, \"method\": \"$1\", \"params\": {\"sessionId\": \"s1\", $2}"
    listen
}

models='{"id": "brain", "name": "Model", "category": "model", "type": "select", "currentValue": "small", "options": []}'

echo "A banner, which is no part of the protocol."
while listen; do
    id=$(printf %s "$line" | grep -o '"id":\("[^"]*"\|[0-9]*\)' | head -n 1 | cut -d : -f 2)
    case $line in
    *'"method":"initialize"'*)
        answer "{\"protocolVersion\": 1, \"agentCapabilities\": ${CAPABILITIES:-{\}}}"
        ;;
    *'"method":"session/new"'*) answer "{\"sessionId\": \"s1\", \"configOptions\": [$models]}" ;;
    *'"method":"session/set_config_option"'*'"large"'*) answer '{"configOptions": []}' ;;
    *'"method":"session/load"'* | *'"method":"session/resume"'*)
        say "Replayed."
        if [ -f "$P/forget" ]; then refuse -32002 "No such session"; else answer '{}'; fi
        ;;
    *'"method":"session/prompt"'*)
        # shellcheck source=/dev/null
        . "$1/prompted.sh"
        ;;
    *) refuse -32602 "Not on offer" ;;
    esac
done
