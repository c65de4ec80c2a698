# shellcheck shell=bash
# Configures and starts the parts of Kubernetes, for `cluster`. Their files go in the working directory.

NODE_NAME=machine
NODE_ADDRESS=10.244.0.1
NODE_RESOLVER=127.0.0.53 # The machine's own, where a test may listen.
SERVICE_RANGE=10.96.0.0/16
PAUSE_IMAGE=localhost/pause:1

start() { "$@" </dev/null &>"log/$1.log" & }

# await PROGRAM COMMAND...: until the command succeeds.
await() {
  local end=$((SECONDS + 240))
  until "${@:2}" &>log/await.log; do
    ((SECONDS < end)) || fail "$1 did not start: $(tail -n 20 log/await.log "log/$1.log")"
    sleep 0.5
  done
}

start_control_plane() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048
  export KUBECONFIG=$PWD/kubeconfig
  install -m 600 /dev/stdin kubeconfig <<END
apiVersion: v1
kind: Config
clusters:
  - {name: test, cluster: {server: "https://$NODE_ADDRESS:6443", certificate-authority: $PWD/pki/apiserver.crt}}
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
  start etcd --data-dir /run/etcd --logger zap --log-level warn
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir pki --advertise-address $NODE_ADDRESS \
    --service-cluster-ip-range $SERVICE_RANGE --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key --allow-privileged --kubelet-preferred-address-types InternalIP
  await kube-apiserver kubectl get --raw /readyz
  local common=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
  start kube-controller-manager "${common[@]}" --root-ca-file pki/apiserver.crt --flex-volume-plugin-dir /run/volumes
  start kube-scheduler "${common[@]}"
}

start_runtime() {
  mkdir -p cni
  cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "${NODE_ADDRESS%.*}.0/24",
           "routes": [{"dst": "$SERVICE_RANGE", "gw": "$NODE_ADDRESS"}]}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
END
  start containerd --config containerd.toml

  install -D /bin/busybox pause/sleep
  new_layout pause.layout
  add_layer pause.layout pause
  write_archive pause.layout $PAUSE_IMAGE pause.tar --config.entrypoint /sleep --config.cmd 1000d
  await containerd ctr --namespace k8s.io images import pause.tar
}

start_node() {
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
clusterDNS: [$NODE_ADDRESS]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /run/volumes
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
END
  cat >kube-proxy.yaml <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: $KUBECONFIG}
mode: nftables
nftables: {masqueradeAll: true}
oomScoreAdj: 0
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
END
  cat >Corefile <<END
cluster.local {
  bind $NODE_ADDRESS
  kubernetes {
    kubeconfig $KUBECONFIG test
  }
}
END
  start kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $NODE_ADDRESS
  await kubelet kubectl wait --for condition=Ready --timeout 10s node/$NODE_NAME
  start kube-proxy --config kube-proxy.yaml
  start coredns
  await coredns busybox nslookup -type=a kubernetes.default.svc.cluster.local $NODE_ADDRESS
  await kube-proxy curl --silent --max-time 2 --cacert pki/apiserver.crt "https://${SERVICE_RANGE%.*}.1"
}

start_kubernetes() {
  step "Starting Kubernetes"
  unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY
  # Their caches would otherwise go in the home directory.
  export KUBECACHEDIR=$PWD/cache HELM_{CACHE,CONFIG,DATA}_HOME="$PWD/helm"
  export AIRLOCK_TEST_NODE_ADDRESS=$NODE_ADDRESS AIRLOCK_TEST_NODE_RESOLVER=$NODE_RESOLVER
  start_runtime
  start_control_plane
  start_node
}
