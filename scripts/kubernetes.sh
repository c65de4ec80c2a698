# shellcheck shell=bash
# Installs Kubernetes and its tools from conda-forge. Needs common.sh.

CONDA_KUBERNETES=1.34.3

install_conda_packages() {
  step "Installing ${*:2}"
  command -v micromamba >/dev/null || fail "to install ${*:2}, micromamba must be on PATH"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# Puts the packages' programs on PATH.
use_conda_packages() {
  local prefix
  prefix=$CACHE/conda-$(digest <<<"$*")
  install_once install_conda_packages "$prefix" "$@"
  PATH=$prefix/bin:$PATH
}

use_helm_and_kubectl() { use_conda_packages kubernetes-helm=4.2.0 "kubernetes-client=$CONDA_KUBERNETES"; }

use_kind() { use_conda_packages kubernetes-kind=0.31.0; }

use_kubernetes_servers() {
  use_conda_packages kubernetes-{server,node}="$CONDA_KUBERNETES" etcd=3.4.16 coredns=1.8.4
}
