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

# Makes $VENV, which holds the pinned Python tools, unless the cache has it.
use_python_tools() {
  local requirements=$ROOT/scripts/requirements.txt
  VENV=$CACHE/venv-$({ /usr/bin/python3 -V && cat "$requirements"; } | sha256sum | cut -c1-16)
  mkdir -p "$CACHE"
  (
    flock 9
    [[ ! -e $VENV/complete ]] || exit 0
    step "Installing the Python tools"
    /usr/bin/python3 -m venv --clear "$VENV"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$requirements"
    touch "$VENV/complete"
  ) 9>"$CACHE/venv.lock"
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

# Runs a command as root, in network and mount namespaces of its own, with only loopback.
offline() {
  as_root unshare --net --mount -- sh -c 'ip link set lo up && exec "$@"' - "$@"
}
