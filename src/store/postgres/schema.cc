#include "store/postgres/schema.h"

namespace airlock::store::postgres {
namespace {

// A shard's serial counts its commits. advance_shard() fails, and with it the transaction, unless the epoch
// and the serial are as the writer believes; one that has just taken the shard gives no serial.
constexpr const char* kCluster = R"(
CREATE TABLE cluster (
  name  TEXT PRIMARY KEY,
  value TEXT NOT NULL
);

CREATE TABLE shards (
  shard   BIGINT PRIMARY KEY,
  epoch   BIGINT NOT NULL DEFAULT 0,
  serial  BIGINT NOT NULL DEFAULT 0,
  owner   BIGINT,
  address TEXT
);
INSERT INTO shards (shard) SELECT generate_series(0, 15);

CREATE FUNCTION advance_shard(which BIGINT, held BIGINT, acknowledged BIGINT) RETURNS BIGINT
LANGUAGE plpgsql AS $$
DECLARE
  reached BIGINT;
BEGIN
  UPDATE shards SET serial = serial + 1
    WHERE shard = which AND epoch = held AND serial = coalesce(acknowledged, serial)
    RETURNING serial INTO reached;
  IF NOT FOUND THEN
    RAISE 'shard % is no longer as its owner in epoch % left it', which, held USING ERRCODE = 'AL001';
  END IF;
  RETURN reached;
END $$;

CREATE TABLE nodes (
  id         TEXT PRIMARY KEY,
  name       TEXT NOT NULL,
  address    TEXT NOT NULL DEFAULT '',
  mode       TEXT NOT NULL DEFAULT 'open',
  is_lost    BIGINT NOT NULL DEFAULT 1,
  term       BIGINT NOT NULL DEFAULT 0,
  renewed_at BIGINT NOT NULL DEFAULT 0,
  report     BLOB NOT NULL DEFAULT ''
);

CREATE TABLE lives (
  tenant     TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  generation BIGINT NOT NULL,
  node_id    TEXT NOT NULL,
  is_doomed  BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (sandbox_id, generation, node_id)
);
CREATE INDEX lives_by_node ON lives (node_id);

CREATE INDEX sessions_by_id ON sessions (id);
)";

}  // namespace

const char* addition_to_step(size_t number) { return number == 7 ? kCluster : nullptr; }

}  // namespace airlock::store::postgres
