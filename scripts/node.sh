# shellcheck shell=bash
# Finds or installs Node.js, and pinned packages for it. Needs common.sh.

# The newest JavaScript SDK needs a later Node.js than Debian has.
LEAST_NODE=22.19.0
CONDA_NODE=22.21.1

has_recent_node() {
  command -v node >/dev/null && command -v npm >/dev/null &&
    printf '%s\n' "v$LEAST_NODE" "$(node --version)" | sort --version-sort --check=quiet
}

install_node() {
  step "Installing Node.js $CONDA_NODE"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "nodejs=$CONDA_NODE"
}

# Sets $NODE. If there is none to be had it is empty, and what the argument names is skipped, but not in CI.
use_node() {
  NODE=
  if has_recent_node; then
    NODE=$(command -v node)
  elif command -v micromamba >/dev/null; then
    install_once install_node "$CACHE/node-$CONDA_NODE"
    NODE=$CACHE/node-$CONDA_NODE/bin/node
  else
    local need="Node.js $LEAST_NODE or later, or micromamba, must be on PATH"
    [[ -z ${CI:-} ]] || fail "for $1, $need"
    step "Skipping $1: $need"
  fi
}

install_node_packages() {
  step "Installing the JavaScript packages of ${2#"$ROOT"/}"
  mkdir "$1"
  cp "$2"/package{,-lock}.json "$1"
  PATH=${NODE%/*}:$PATH npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel error
}

# Makes $NODE_PACKAGES, which holds what the given folder pins, unless the cache has it.
use_node_packages() {
  NODE_PACKAGES=$CACHE/npm-$(digest <"$1/package-lock.json")
  install_once install_node_packages "$NODE_PACKAGES" "$1"
}
