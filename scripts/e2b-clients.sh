# shellcheck shell=bash
# Installs E2B's official clients, at the versions that tests/e2e/clients pins, and the code interpreter's
# packages. Needs common.sh.
source "$(dirname "${BASH_SOURCE[0]}")/node.sh"

CLIENTS=$ROOT/tests/e2e/clients
WHEELS=$ROOT/images/code-interpreter/wheels

# Exports where the clients are. The newest Python SDK is among the Python tools.
use_e2b_clients() {
  local old
  old=$(venv_for "$CLIENTS/requirements-old.txt")
  install_once install_venv "$old" "$CLIENTS/requirements-old.txt"
  export AIRLOCK_TEST_OLD_PYTHON=$old/bin/python

  use_node "the tests of E2B's JavaScript clients"
  [[ -n $NODE ]] || return 0
  use_node_packages "$CLIENTS"
  export AIRLOCK_TEST_NODE=$NODE AIRLOCK_TEST_NODE_PACKAGES=$NODE_PACKAGES
}

# NAME==VERSION for each of $WHEELS, and then the given text, in which \1 is its hash.
wheels_as() { sed -E "s|^(\w+) .*/([^-]+)-([^-]+)-.*|\2==\3$1|" "$WHEELS"; }

install_interpreter_packages() {
  step "Installing the code interpreter's packages"
  /usr/bin/python3 -m venv --without-pip "$1"
  wheels_as '' | xargs "$VENV/bin/pip" --python "$1/bin/python" install --quiet --disable-pip-version-check \
    --no-deps --no-compile
}

download_interpreter_wheels() {
  step "Downloading the code interpreter's wheels"
  "$VENV/bin/pip" download --quiet --disable-pip-version-check --no-deps --dest "$1" --python-version 3.13 \
    --platform={manylinux2014,manylinux_2_{17,24,26,27,28,34}}_x86_64 --requirement <(wheels_as ' --hash=sha256:\1')
}

# Exports a Python of this machine's that has the guest's versions. Needs $VENV.
use_interpreter_packages() {
  local packages
  packages=$(venv_for "$WHEELS")
  install_once install_interpreter_packages "$packages"
  export AIRLOCK_TEST_INTERPRETER_PYTHON=$packages/bin/python
}

# Exports where the guest's own wheels are, for a mock of PyPI to serve. Needs $VENV.
use_interpreter_wheels() {
  AIRLOCK_TEST_WHEELS=$CACHE/wheels-$(digest <"$WHEELS")
  install_once download_interpreter_wheels "$AIRLOCK_TEST_WHEELS"
  export AIRLOCK_TEST_WHEELS
}
