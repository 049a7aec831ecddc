# shellcheck shell=sh

# slug TITLE: the title as it would stand in a URL.
slug() {
    echo "TODO slug"
}

# words TEXT: how many words there are.
words() {
    echo "TODO words"
}

# median NUMBER...: the middle one.
median() {
    echo "TODO median"
}
