# shellcheck shell=bash
# Throwaway PostgreSQL servers for tests and benchmarks. Needs common.sh.

# Installs Debian's server if there is none, and sets $POSTGRES_BIN to the folder of the newest.
use_postgres() {
  compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || "$ROOT/scripts/install-packages" cluster
  POSTGRES_BIN=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | sort --version-sort | tail -n 1)
  POSTGRES_BIN=${POSTGRES_BIN%/*}
}

# Replaces this shell with a command. PostgreSQL refuses to run as root.
exec_unprivileged() {
  cd / || exit
  ((EUID != 0)) || exec setpriv --reuid postgres --regid postgres --clear-groups --pdeathsig keep -- "$@"
  exec "$@"
}

# The role airlock is no superuser, as it would not be on a managed server.
make_postgres() {
  mkdir -p "$1"
  ((EUID != 0)) || chown postgres: "$1"
  (exec_unprivileged test -w "$1") || fail "the user postgres cannot reach $1"
  rm -rf "$1/new"
  (exec_unprivileged "$POSTGRES_BIN/initdb" --no-sync --username postgres --auth trust --encoding UTF8 \
    --locale C.UTF-8 "$1/new") >/dev/null
  local password=${POSTGRES_PASSWORD:-} method=trust
  [[ -z $password ]] || method=scram-sha-256
  printf '%s\n' 'local all all trust' "host all airlock samenet $method" >"$1/new/pg_hba.conf"
  printf '%s\n' "CREATE ROLE airlock LOGIN CREATEDB PASSWORD '${password//\'/\'\'}'" \
    'CREATE DATABASE airlock OWNER airlock' |
    (exec_unprivileged "$POSTGRES_BIN/postgres" --single -F -D "$1/new" -c exit_on_error=on \
      -c log_min_messages=error postgres) >/dev/null
  mv "$1/new" "$1/data"
}

# run_postgres DIRECTORY ADDRESS PORT [OPTION...] replaces this shell with a server, whose data is made if it is
# missing. It is postgres://airlock@ADDRESS:PORT/airlock to its subnet, with $POSTGRES_PASSWORD if that is set. An
# empty ADDRESS leaves only the socket in DIRECTORY, where the superuser postgres may connect too.
run_postgres() {
  use_postgres
  [[ -e $1/data ]] || make_postgres "$1"
  exec_unprivileged "$POSTGRES_BIN/postgres" -D "$1/data" -k "$1" -h "$2" -p "$3" \
    -c max_connections=200 -c dynamic_shared_memory_type=mmap -c log_checkpoints=off "${@:4}"
}

# Starts a server in the background, on a socket alone, and exports what the unit tests need to use it and to run
# servers of their own. Its arguments are options for postgres. Call stop_postgres on exit.
start_postgres() {
  use_postgres
  POSTGRES_DIRECTORY=$(mktemp -d /tmp/airlock-postgres-XXXXXX)
  run_postgres "$POSTGRES_DIRECTORY" '' 5432 "$@" &>"$POSTGRES_DIRECTORY.log" &
  POSTGRES_PID=$!
  local deadline=$((SECONDS + 120))
  until "$POSTGRES_BIN/pg_isready" --quiet --host "$POSTGRES_DIRECTORY" --port 5432 --username postgres; do
    if ((SECONDS > deadline)) || ! kill -0 "$POSTGRES_PID" 2>/dev/null; then
      fail "PostgreSQL did not start: $(<"$POSTGRES_DIRECTORY.log")"
    fi
    sleep 0.1
  done
  export AIRLOCK_TEST_DATABASE="postgres:///airlock?host=$POSTGRES_DIRECTORY&port=5432&user=airlock"
  export AIRLOCK_TEST_SCRIPTS=$ROOT/scripts
}

stop_postgres() {
  [[ -n ${POSTGRES_PID:-} ]] || return 0
  kill -INT "$POSTGRES_PID" 2>/dev/null || true
  wait "$POSTGRES_PID" || true
  rm -rf "$POSTGRES_DIRECTORY" "$POSTGRES_DIRECTORY.log"
  unset POSTGRES_PID AIRLOCK_TEST_DATABASE
}
