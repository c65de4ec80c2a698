# shellcheck shell=bash
# What the scripts in this folder share.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
CACHE=$(realpath -m "${AIRLOCK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/airlock}")
PATH=$PATH:/usr/sbin:/sbin

step() { printf '\n==> %s\n' "$*" >&2; }

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# sudo would drop the proxy's and our own settings. They go by name, as a proxy's URL may hold a password.
as_root() {
  if ((EUID == 0)); then
    "$@"
    return
  fi
  command -v sudo >/dev/null || fail "this needs root and there is no sudo; run it as root"
  local names
  names=$(compgen -e | grep -iE '^((https?|no)_proxy|AIRLOCK_.*|CI)$' | paste -sd,) || true
  sudo ${names:+"--preserve-env=$names"} -- "$@"
}

# Runs `INSTALLER DIRECTORY ARGUMENT...`, unless that has succeeded before.
install_once() {
  local directory=$2
  mkdir -p "$CACHE"
  (
    flock 9
    [[ ! -e $directory/complete ]] || exit 0
    rm -rf "$directory"
    "$@" >&2
    touch "$directory/complete"
  ) 9>"$CACHE/install.lock"
}

digest() { sha256sum | cut -c1-16; }

install_venv() {
  step "Installing the Python packages of ${2#"$ROOT"/}"
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$2"
}

venv_for() { echo "$CACHE/venv-$({ /usr/bin/python3 -V && cat "$1"; } | digest)"; }

# Makes $VENV, which holds the pinned Python tools, unless the cache has it.
use_python_tools() {
  VENV=$(venv_for "$ROOT/scripts/requirements.txt")
  install_once install_venv "$VENV" "$ROOT/scripts/requirements.txt"
}

# Configures a CMake preset with its tests, and builds the given targets, or all of them.
build_preset() {
  local preset=$1
  shift
  cmake -S "$ROOT" --preset "$preset" -DBUILD_TESTING=ON --log-level=WARNING >/dev/null
  (cd "$ROOT" && cmake --build --preset "$preset" --parallel "$(build_jobs)" --target "${@:-all}")
}

# One for each core, as far as memory allows: a file that includes Beast takes over a gigabyte to compile.
build_jobs() {
  awk -v cores="$(nproc)" '$1 == "MemTotal:" { n = int($2 / 1500000); print (n < 1 ? 1 : n < cores ? n : cores) }' \
    /proc/meminfo
}

# Runs setup on the data directory whose images the tests and benchmarks copy. Only this needs the network.
prepare_test_data() {
  mkdir -p "$CACHE"
  as_root flock "$CACHE/data.lock" "$AIRLOCK_BIN" setup --vmm qemu --data-dir "$CACHE/data" >&2
}

# Runs a command as root, in network and mount namespaces of its own, with only loopback, and without this
# machine's configuration of Airlock.
offline() {
  as_root env AIRLOCK_CONFIG=/dev/null unshare --net --mount -- sh -c 'ip link set lo up && exec "$@"' - "$@"
}
