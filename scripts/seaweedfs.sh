# shellcheck shell=bash
# A throwaway S3 server for tests: SeaweedFS, with one bucket. Needs common.sh.

CONDA_SEAWEEDFS=4.18
WEED=$CACHE/seaweedfs-$CONDA_SEAWEEDFS/bin/weed

S3_BUCKET=airlock
S3_ACCESS_KEY=airlock-test
S3_SECRET_KEY=airlock-test-secret

install_seaweedfs() {
  step "Installing SeaweedFS $CONDA_SEAWEEDFS"
  command -v micromamba >/dev/null || fail "to install SeaweedFS, micromamba must be on PATH"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
    "seaweedfs=$CONDA_SEAWEEDFS"
}

# Makes $WEED, unless the cache has it. Only this needs the network.
use_seaweedfs() { install_once install_seaweedfs "${WEED%/bin/weed}"; }

# run_seaweedfs DIRECTORY ADDRESS PORT: becomes the server, with the data that the directory has, if any.
# It answers S3 on ADDRESS:PORT. It also takes PORT to PORT + 7 on 127.0.0.1, and PORT + 7 on ADDRESS.
# It answers after 3 s, but holds back every write except the very first until 15 s have passed, idly.
run_seaweedfs() {
  local address=$2 port=$3
  mkdir -p "$1"
  cd "$1" || exit
  cat >s3.json <<EOF
{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
                 "credentials": [{"accessKey": "$S3_ACCESS_KEY", "secretKey": "$S3_SECRET_KEY"}]}]}
EOF
  # By default a bucket's first write makes seven volumes.
  printf '[master.volume_growth]\ncopy_1 = 1\n' >master.toml
  # It has sockets in /tmp that are named by port alone, and would reach a server in another network
  # namespace through them. So the directory becomes its /tmp, which may hide the program: hence descriptor 3.
  local private=(unshare --mount)
  ((EUID == 0)) || private+=(--map-root-user)
  exec "${private[@]}" sh -c 'mount --no-canonicalize --bind . /tmp && cd /tmp && exec "$@"' - \
    env -i HOME=/tmp /proc/self/fd/3 3<"$WEED" -logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.telemetry=false -master.peers=none -master.port=$((port + 1)) -master.port.grpc=$((port + 2)) \
    -master.volumeSizeLimitMB=4096 -master.electionTimeout=100ms -master.heartbeatInterval=50ms \
    -volume.port=$((port + 3)) -volume.port.grpc=$((port + 4)) -volume.max=64 -volume.minFreeSpace=100MiB \
    -volume.preStopSeconds=0 \
    -filer -filer.port=$((port + 5)) -filer.port.grpc=$((port + 6)) -filer.localSocket=filer.sock \
    -s3 -s3.ip.bind="$address" -s3.port="$port" -s3.port.grpc=$((port + 7)) -s3.localSocket=s3.sock \
    -s3.config=s3.json -s3.iam=false -s3.port.iceberg=0
}

# wait_for_seaweedfs ADDRESS PORT: makes the bucket if it is missing, and returns once it takes writes.
wait_for_seaweedfs() {
  local url=http://$1:$2/$S3_BUCKET end=$((SECONDS + 90))
  local ask=(curl --silent --fail --output /dev/null --max-time 20 --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3
    --user "$S3_ACCESS_KEY:$S3_SECRET_KEY" --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD')
  local write=("${ask[@]}" --request PUT --header 'Content-Type: text/plain' --data ready "$url/ready")
  until { "${ask[@]}" --head "$url" || "${ask[@]}" --request PUT "$url"; } &&
    "${write[@]}" && "${write[@]}" && "${ask[@]}" --request DELETE "$url/ready"; do
    ((SECONDS < end)) || return 1
    sleep 0.1
  done
}

# start_seaweedfs DIRECTORY ADDRESS PORT: runs it in the background, and exports what a client needs.
start_seaweedfs() {
  mkdir -p "$1"
  run_seaweedfs "$@" >>"$1/log" 2>&1 &
  SEAWEEDFS_PID=$!
  if ! wait_for_seaweedfs "$2" "$3"; then
    stop_seaweedfs
    tail -n 20 "$1/log" >&2
    fail "SeaweedFS did not start on $2:$3"
  fi
  export AIRLOCK_TEST_S3=http://$2:$3 AWS_ACCESS_KEY_ID=$S3_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$S3_SECRET_KEY
  unset AWS_SESSION_TOKEN
}

# Kills it, as it takes seconds to stop by itself. The directory is the caller's to remove.
stop_seaweedfs() {
  [[ -n ${SEAWEEDFS_PID:-} ]] || return 0
  kill -KILL "$SEAWEEDFS_PID" 2>/dev/null || true
  wait "$SEAWEEDFS_PID" 2>/dev/null || true
  SEAWEEDFS_PID=
}
