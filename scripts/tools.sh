# shellcheck shell=bash
# Installs outside programs into a folder of their own, once, and puts them on PATH. Other scripts read this in.

tools=${ESPALIER_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/espalier-test-tools}
export ESPALIER_TEST_TOOLS=$tools
mkdir -p "$tools"

# once FOLDER COMMAND...: runs the command unless this very command has already filled the folder.
once() {
    local stamp=$tools/$1.installed
    shift
    (
        flock 9
        [[ -f $stamp && $(<"$stamp") == "$*" ]] || { "$@" >&2 && echo "$*" >"$stamp"; }
    ) 9>"$stamp.lock"
}

# Each of these takes a folder's name, and then packages.
from_npm() {
    once "$1" npm install --prefix "$tools/$1" --no-audit --no-fund --loglevel error "${@:2}"
    PATH=$tools/$1/node_modules/.bin:$PATH
}

from_pypi() {
    once "$1" install_venv "$tools/$1" "${@:2}"
    PATH=$tools/$1/bin:$PATH
}

from_conda_forge() {
    once "$1" micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"
    PATH=$PATH:$tools/$1/bin
}

# Takes only packages. One whose program is on PATH is there already, however it came.
from_debian() {
    local package missing=() as_root=()
    for package; do
        command -v "$package" >/dev/null || dpkg --status "$package" >/dev/null 2>&1 || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

install_venv() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# The console's checkers and its browser's driver, linked to where Node.js and TypeScript look for them.
for_console() {
    from_npm console playwright-core@1.66.1 axe-core@4.14.1 typescript@7.1.2 @biomejs/biome@2.6.12 @types/node@20.19.43
    ln -sfn "$tools/console/node_modules" crates/espalier-console/node_modules
}
