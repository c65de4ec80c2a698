#include "store/migrations.h"

#include <array>

namespace airlock::store {
namespace {

// Times are nanoseconds since 1970. A blob is a list of strings, each ended by NUL. A hash is SHA-256 in hex,
// of a secret with 256 random bits.
constexpr const char* kFirstSchema = R"(
CREATE TABLE tenants (
  tenant     TEXT PRIMARY KEY,
  created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
  hash       TEXT PRIMARY KEY,
  tenant     TEXT NOT NULL REFERENCES tenants,
  origin     TEXT NOT NULL,  -- 'bootstrap' or 'issued'
  created_at BIGINT NOT NULL
);

CREATE TABLE sandboxes (
  tenant           TEXT NOT NULL REFERENCES tenants,
  id               TEXT NOT NULL UNIQUE,
  generation       BIGINT NOT NULL,
  name             TEXT,
  template_ref     TEXT NOT NULL,
  template_digest  TEXT NOT NULL,
  asked_vcpu       BIGINT,
  asked_memory_mib BIGINT,
  asked_disk_mib   BIGINT,
  vcpu             BIGINT NOT NULL,
  memory_mib       BIGINT NOT NULL,
  disk_mib         BIGINT NOT NULL,
  isolation        TEXT NOT NULL,
  state            TEXT NOT NULL,
  failure_reason   TEXT,
  failure_console  TEXT,
  created_at       BIGINT NOT NULL,
  updated_at       BIGINT NOT NULL,
  env              BLOB NOT NULL,
  PRIMARY KEY (tenant, id)
);
CREATE INDEX sandboxes_by_age ON sandboxes (tenant, created_at, id);

CREATE TABLE sandbox_metadata (
  tenant     TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  name       TEXT NOT NULL,
  type       TEXT NOT NULL,  -- 'string', 'integer' or 'boolean'
  value      TEXT NOT NULL,
  PRIMARY KEY (tenant, sandbox_id, name),
  FOREIGN KEY (tenant, sandbox_id) REFERENCES sandboxes (tenant, id) ON DELETE CASCADE
);

CREATE TABLE operations (
  tenant       TEXT NOT NULL REFERENCES tenants,
  id           TEXT NOT NULL,
  sandbox_id   TEXT NOT NULL,  -- Outlives the sandbox.
  kind         TEXT NOT NULL,
  state        TEXT NOT NULL,
  error        TEXT NOT NULL,
  created_at   BIGINT NOT NULL,
  completed_at BIGINT,
  PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX one_operation_at_a_time ON operations (tenant, sandbox_id) WHERE completed_at IS NULL;
CREATE INDEX operations_by_end ON operations (completed_at);

CREATE TABLE idempotency_keys (
  tenant      TEXT NOT NULL REFERENCES tenants,
  scope       TEXT NOT NULL,
  request_key TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  result_id   TEXT NOT NULL,  -- An operation or a session.
  expires_at  BIGINT NOT NULL,
  PRIMARY KEY (tenant, scope, request_key)
);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

CREATE TABLE sessions (
  tenant         TEXT NOT NULL,
  id             TEXT NOT NULL,
  sandbox_id     TEXT NOT NULL,
  state          TEXT NOT NULL,
  created_at     BIGINT NOT NULL,
  updated_at     BIGINT NOT NULL,
  expires_at     BIGINT NOT NULL,
  start_tried    BIGINT,
  path           TEXT,  -- A command's directory, or what a watch watches.
  user_name      TEXT,
  watch_subtree  BIGINT,
  timeout        BIGINT,
  open_stdin     BIGINT,
  pty_cols       BIGINT,
  pty_rows       BIGINT,
  argv           BLOB,  -- These two last only while the session is pending.
  env            BLOB,
  failure        BLOB,  -- The message, and then the details' keys and values.
  PRIMARY KEY (tenant, id),
  FOREIGN KEY (tenant, sandbox_id) REFERENCES sandboxes (tenant, id) ON DELETE CASCADE
);
CREATE INDEX sessions_by_age ON sessions (tenant, sandbox_id, created_at, id);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
CREATE INDEX live_sessions ON sessions (tenant, sandbox_id, state, updated_at)
  WHERE state = 'pending' OR state = 'open';

CREATE TABLE attach_tokens (
  hash       TEXT PRIMARY KEY,
  tenant     TEXT NOT NULL,
  session_id TEXT NOT NULL,
  expires_at BIGINT NOT NULL,
  FOREIGN KEY (tenant, session_id) REFERENCES sessions (tenant, id) ON DELETE CASCADE
);
CREATE INDEX attach_tokens_by_session ON attach_tokens (tenant, session_id);
)";

// A sandbox's row holds only states at rest; the others follow from its unfinished operations. One from
// before this step has no lifecycle, and so never goes to sleep by itself.
constexpr const char* kSnapshotsAndQueues = R"(
ALTER TABLE sandboxes ADD COLUMN snapshot_id      TEXT;
ALTER TABLE sandboxes ADD COLUMN in_snapshot      BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN wakes_on_any_use BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN lifecycle        BLOB;
ALTER TABLE sandboxes ADD COLUMN accessed_at      BIGINT;
ALTER TABLE sandboxes ADD COLUMN commanded_at     BIGINT;
ALTER TABLE sandboxes ADD COLUMN busy_at          BIGINT;
ALTER TABLE sandboxes ADD COLUMN checkpointed_at  BIGINT;
ALTER TABLE sandboxes ADD COLUMN in_use           BIGINT NOT NULL DEFAULT 1;
UPDATE sandboxes SET checkpointed_at = updated_at;
UPDATE sandboxes SET state = 'running' WHERE state = 'stopping';
UPDATE sandboxes SET state = 'failed' WHERE state = 'deleting';
CREATE INDEX sandboxes_by_snapshot ON sandboxes (tenant, snapshot_id) WHERE snapshot_id IS NOT NULL;

ALTER TABLE operations ADD COLUMN cause       TEXT NOT NULL DEFAULT 'request';
ALTER TABLE operations ADD COLUMN snapshot_id TEXT;
ALTER TABLE operations ADD COLUMN disk_only   BIGINT NOT NULL DEFAULT 0;
ALTER TABLE operations ADD COLUMN lacked_room BIGINT NOT NULL DEFAULT 0;
ALTER TABLE operations ADD COLUMN outcome     TEXT;
ALTER TABLE operations ADD COLUMN started_at  BIGINT;
ALTER TABLE operations ADD COLUMN place       BIGINT NOT NULL DEFAULT 0;  -- In its sandbox's queue.
ALTER TABLE operations ADD COLUMN fork_id     TEXT;                       -- Of a child's create.
UPDATE operations SET started_at = created_at;
UPDATE operations SET outcome = 'running' WHERE kind = 'create_sandbox' AND state = 'succeeded';
DROP INDEX one_operation_at_a_time;
CREATE UNIQUE INDEX queues ON operations (tenant, sandbox_id, place) WHERE completed_at IS NULL;
CREATE INDEX operations_by_snapshot ON operations (tenant, snapshot_id) WHERE completed_at IS NULL;
CREATE INDEX operations_by_fork ON operations (tenant, fork_id) WHERE fork_id IS NOT NULL;

CREATE TABLE snapshots (
  tenant           TEXT NOT NULL REFERENCES tenants,
  id               TEXT NOT NULL,
  sandbox_id       TEXT NOT NULL,  -- May outlive the sandbox.
  kind             TEXT NOT NULL,
  state            TEXT NOT NULL,  -- 'creating', 'ready' or 'deleted'
  label            TEXT,
  content_id       TEXT NOT NULL,
  has_memory       BIGINT NOT NULL,
  logical_bytes    BIGINT NOT NULL,
  stored_bytes     BIGINT NOT NULL,
  template_ref     TEXT NOT NULL,
  template_digest  TEXT NOT NULL,
  asked_vcpu       BIGINT,
  asked_memory_mib BIGINT,
  asked_disk_mib   BIGINT,
  vcpu             BIGINT NOT NULL,
  memory_mib       BIGINT NOT NULL,
  disk_mib         BIGINT NOT NULL,
  created_at       BIGINT NOT NULL,
  PRIMARY KEY (tenant, id)
);
CREATE INDEX snapshots_by_age ON snapshots (tenant, created_at, id);
CREATE INDEX snapshots_by_sandbox ON snapshots (tenant, sandbox_id, created_at, id);
CREATE INDEX snapshots_by_content ON snapshots (tenant, content_id);
CREATE INDEX snapshots_by_state ON snapshots (state, kind);
)";

// A document is JSON, as egress::to_json writes it. A sandbox from before this step has no network.
constexpr const char* kEgress = R"(
CREATE TABLE secrets (
  tenant     TEXT NOT NULL REFERENCES tenants,
  name       TEXT NOT NULL,
  id         TEXT NOT NULL UNIQUE,
  version    BIGINT NOT NULL,
  sealed     BLOB NOT NULL,  -- Not a list: a nonce, the ciphertext and a tag.
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, name)
);

CREATE TABLE network_ceilings (
  tenant   TEXT PRIMARY KEY REFERENCES tenants,
  document TEXT NOT NULL
);

CREATE TABLE network_policies (
  tenant     TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  document   TEXT NOT NULL,
  PRIMARY KEY (tenant, sandbox_id),
  FOREIGN KEY (tenant, sandbox_id) REFERENCES sandboxes (tenant, id) ON DELETE CASCADE
);

CREATE TABLE egress_log (
  tenant     TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  seq        BIGINT NOT NULL,
  is_refusal BIGINT NOT NULL,  -- Each sort is bounded by itself.
  decided_at BIGINT NOT NULL,
  kind       TEXT NOT NULL,
  outcome    TEXT NOT NULL,
  host       TEXT NOT NULL,
  port       BIGINT NOT NULL,
  method     TEXT NOT NULL,
  path       TEXT NOT NULL,
  rule       TEXT NOT NULL,
  detail     TEXT NOT NULL,
  count      BIGINT NOT NULL,
  PRIMARY KEY (tenant, sandbox_id, seq),
  FOREIGN KEY (tenant, sandbox_id) REFERENCES sandboxes (tenant, id) ON DELETE CASCADE
);
CREATE INDEX egress_log_by_sort ON egress_log (tenant, sandbox_id, is_refusal, seq);
)";

// A sandbox from before this step has no expiry, and its ports are closed.
constexpr const char* kExpiryAndIngress = R"(
ALTER TABLE sandboxes ADD COLUMN expiry    BLOB;
ALTER TABLE sandboxes ADD COLUMN retention BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN ingress   BLOB;
ALTER TABLE sandboxes ADD COLUMN woken_at  BIGINT;
ALTER TABLE sessions  ADD COLUMN port     BIGINT;
ALTER TABLE sessions  ADD COLUMN protocol TEXT;
ALTER TABLE secrets   ADD COLUMN metadata  BLOB;
CREATE INDEX operations_by_sandbox ON operations (tenant, sandbox_id, completed_at);
CREATE INDEX snapshots_by_label ON snapshots (tenant, label) WHERE label IS NOT NULL;
)";

// A layer is a snapshot of a builder's disk, which a step and some releases may share. No recipe is stored.
constexpr const char* kTemplates = R"(
CREATE TABLE layers (
  tenant       TEXT NOT NULL REFERENCES tenants,
  id           TEXT NOT NULL,
  state        TEXT NOT NULL,    -- 'creating', 'ready' or 'deleted'
  parent_id    TEXT,             -- The nearest layer that is left of those whose chunks it may share.
  depth        BIGINT NOT NULL,  -- More than its parent's.
  size_bytes   BIGINT NOT NULL,
  stored_bytes BIGINT NOT NULL,  -- What it may hold that its parent does not.
  used_at      BIGINT NOT NULL,  -- No later than its parent's.
  PRIMARY KEY (tenant, id)
);
CREATE INDEX layers_by_parent ON layers (tenant, parent_id);

CREATE TABLE build_steps (
  tenant   TEXT NOT NULL,
  step_key TEXT NOT NULL,
  layer_id TEXT NOT NULL,
  defaults BLOB NOT NULL,
  PRIMARY KEY (tenant, step_key),
  FOREIGN KEY (tenant, layer_id) REFERENCES layers (tenant, id)
);
CREATE INDEX build_steps_by_layer ON build_steps (tenant, layer_id);

CREATE TABLE build_notes (
  tenant   TEXT NOT NULL REFERENCES tenants,
  note_key TEXT NOT NULL,
  used_at  BIGINT NOT NULL,
  content  BLOB NOT NULL,  -- Not a list.
  PRIMARY KEY (tenant, note_key)
);

CREATE TABLE releases (
  tenant         TEXT NOT NULL REFERENCES tenants,
  digest         TEXT NOT NULL,
  used_at        BIGINT NOT NULL,
  layer_id       TEXT NOT NULL,
  vcpu           BIGINT NOT NULL,
  memory_mib     BIGINT NOT NULL,
  disk_mib       BIGINT NOT NULL,
  size_bytes     BIGINT NOT NULL,
  built_at       BIGINT NOT NULL,
  defaults       BLOB NOT NULL,
  start_argv     BLOB NOT NULL,
  ready_argv     BLOB NOT NULL,
  rehearse_argv  BLOB NOT NULL,
  network_policy TEXT NOT NULL,
  PRIMARY KEY (tenant, digest)
);
CREATE INDEX releases_by_layer ON releases (tenant, layer_id);

CREATE TABLE templates (
  tenant      TEXT NOT NULL REFERENCES tenants,
  name        TEXT NOT NULL,
  build_count BIGINT NOT NULL,
  last_place  BIGINT NOT NULL,  -- Its builds are numbered as they start.
  created_at  BIGINT NOT NULL,
  updated_at  BIGINT NOT NULL,
  PRIMARY KEY (tenant, name)
);

CREATE TABLE template_releases (
  tenant   TEXT NOT NULL,
  name     TEXT NOT NULL,
  digest   TEXT NOT NULL,
  build_id TEXT NOT NULL,
  edition  TEXT NOT NULL,  -- Of a built-in template: a hash of its recipe.
  PRIMARY KEY (tenant, name, digest),
  FOREIGN KEY (tenant, name) REFERENCES templates (tenant, name) ON DELETE CASCADE,
  FOREIGN KEY (tenant, digest) REFERENCES releases (tenant, digest) ON DELETE CASCADE
);
CREATE INDEX template_releases_by_digest ON template_releases (tenant, digest);

CREATE TABLE template_tags (
  tenant     TEXT NOT NULL,
  name       TEXT NOT NULL,
  tag        TEXT NOT NULL,
  digest     TEXT NOT NULL,
  build_id   TEXT NOT NULL,
  place      BIGINT NOT NULL,  -- Of the last build that moved it.
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, name, tag),
  FOREIGN KEY (tenant, name) REFERENCES templates (tenant, name) ON DELETE CASCADE,
  FOREIGN KEY (tenant, digest) REFERENCES releases (tenant, digest)
);
CREATE INDEX template_tags_by_digest ON template_tags (tenant, digest);

CREATE TABLE images (
  tenant    TEXT NOT NULL,
  image_key TEXT NOT NULL,  -- Its reference and its login, hashed under the master key.
  digest    TEXT NOT NULL,
  build_id  TEXT NOT NULL,
  PRIMARY KEY (tenant, image_key),
  FOREIGN KEY (tenant, digest) REFERENCES releases (tenant, digest) ON DELETE CASCADE
);
CREATE INDEX images_by_digest ON images (tenant, digest);

CREATE TABLE builds (
  tenant           TEXT NOT NULL REFERENCES tenants,
  id               TEXT NOT NULL,
  name             TEXT NOT NULL,  -- May outlive the template. Empty for an image.
  tags             BLOB NOT NULL,
  asked_vcpu       BIGINT,
  asked_memory_mib BIGINT,
  asked_disk_mib   BIGINT,
  state            TEXT NOT NULL,
  failure_message  TEXT,
  failure_step     TEXT,
  release_digest   TEXT,           -- May outlive the release.
  created_at       BIGINT NOT NULL,
  ended_at         BIGINT,
  PRIMARY KEY (tenant, id)
);
CREATE INDEX builds_by_age ON builds (tenant, created_at, id);
CREATE INDEX unfinished_builds ON builds (tenant, state) WHERE ended_at IS NULL;

CREATE TABLE build_logs (
  tenant     TEXT NOT NULL,
  build_id   TEXT NOT NULL,
  first_line BIGINT NOT NULL,
  line_count BIGINT NOT NULL,
  lines      BLOB NOT NULL,  -- The time, level, step and text of each.
  PRIMARY KEY (tenant, build_id, first_line),
  FOREIGN KEY (tenant, build_id) REFERENCES builds (tenant, id) ON DELETE CASCADE
);
)";

// A key from before this step is an admin's. The first gets the id of all zeros, and with it the tokens that
// were handed out until now.
constexpr const char* kTeams = R"(
ALTER TABLE api_keys ADD COLUMN id           TEXT NOT NULL DEFAULT 'key_00000000-0000-0000-0000-000000000000';
ALTER TABLE api_keys ADD COLUMN name         TEXT NOT NULL DEFAULT 'first key';
ALTER TABLE api_keys ADD COLUMN role         TEXT NOT NULL DEFAULT 'admin';
ALTER TABLE api_keys ADD COLUMN created_by   TEXT;
ALTER TABLE api_keys ADD COLUMN expires_at   BIGINT;
ALTER TABLE api_keys ADD COLUMN revoked_at   BIGINT;
ALTER TABLE api_keys ADD COLUMN last_used_at BIGINT;
UPDATE api_keys SET name = 'issued key', id = 'key_00000000-0000-4000-8000-' || substr(hash, 1, 12)
  WHERE origin <> 'bootstrap';
CREATE UNIQUE INDEX api_keys_by_id ON api_keys (id);
CREATE INDEX api_keys_by_age ON api_keys (tenant, created_at, id);

CREATE TABLE token_holders (
  tenant     TEXT NOT NULL,
  sandbox_id TEXT NOT NULL,
  key_id     TEXT NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,
  PRIMARY KEY (tenant, sandbox_id, key_id),
  FOREIGN KEY (tenant, sandbox_id) REFERENCES sandboxes (tenant, id) ON DELETE CASCADE
);
CREATE INDEX token_holders_by_key ON token_holders (key_id);
INSERT INTO token_holders SELECT s.tenant, s.id, k.id FROM sandboxes s
  JOIN api_keys k ON k.tenant = s.tenant AND k.origin = 'bootstrap';
ALTER TABLE attach_tokens ADD COLUMN key_id TEXT NOT NULL DEFAULT 'key_00000000-0000-0000-0000-000000000000';

ALTER TABLE sandboxes  ADD COLUMN parent_id          TEXT;
ALTER TABLE sandboxes  ADD COLUMN parent_snapshot_id TEXT;
ALTER TABLE operations ADD COLUMN was_over_quota     BIGINT NOT NULL DEFAULT 0;

CREATE INDEX sandboxes_by_name ON sandboxes (tenant, name, created_at, id) WHERE name IS NOT NULL;
CREATE INDEX sandbox_metadata_by_value ON sandbox_metadata (tenant, name, value, sandbox_id);

CREATE TABLE quotas (
  tenant TEXT NOT NULL REFERENCES tenants,
  name   TEXT NOT NULL,
  amount BIGINT NOT NULL,
  PRIMARY KEY (tenant, name)
);

-- Of all that there have ever been, so that no number is given twice.
ALTER TABLE tenants ADD COLUMN event_count BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tenants ADD COLUMN audit_count BIGINT NOT NULL DEFAULT 0;

CREATE TABLE events (
  tenant       TEXT NOT NULL REFERENCES tenants,
  seq          BIGINT NOT NULL,
  recorded_at  BIGINT NOT NULL,
  type         TEXT NOT NULL,
  sandbox_id   TEXT NOT NULL,  -- Outlives the sandbox.
  operation_id TEXT,
  kind         TEXT,
  cause        TEXT,
  state        TEXT,
  message      TEXT,
  PRIMARY KEY (tenant, seq)
);
CREATE INDEX events_by_sandbox ON events (tenant, sandbox_id, seq);
CREATE INDEX events_by_age ON events (recorded_at);

CREATE TABLE audit_log (
  tenant      TEXT NOT NULL REFERENCES tenants,
  seq         BIGINT NOT NULL,
  shelf       BIGINT NOT NULL,  -- An AuditShelf...
  place       BIGINT NOT NULL,  -- ...and its number there.
  recorded_at BIGINT NOT NULL,
  key_id      TEXT NOT NULL,    -- Outlives the key.
  key_name    TEXT NOT NULL,
  key_tenant  TEXT NOT NULL,
  action      TEXT NOT NULL,
  method      TEXT NOT NULL,
  path        TEXT NOT NULL,
  target      TEXT,
  status      BIGINT,
  address     TEXT NOT NULL,
  request_id  TEXT NOT NULL,
  PRIMARY KEY (tenant, seq)
);
CREATE INDEX audit_log_by_shelf ON audit_log (tenant, shelf, place);
CREATE INDEX audit_log_by_key ON audit_log (tenant, key_id, seq);
CREATE INDEX audit_log_by_age ON audit_log (recorded_at);
)";

// With these, no query on the way of a sandbox reads the rows of all the others.
constexpr const char* kManySandboxes = R"(
ALTER TABLE snapshots ADD COLUMN is_held BIGINT NOT NULL DEFAULT 0;  -- Seen to be a sandbox's, and not let go since.
DROP INDEX snapshots_by_state;
CREATE INDEX snapshots_by_state ON snapshots (state, is_held, kind);
DROP INDEX operations_by_snapshot;
CREATE INDEX operations_by_snapshot ON operations (tenant, snapshot_id)
  WHERE completed_at IS NULL AND snapshot_id IS NOT NULL;
CREATE INDEX snapshots_by_release ON snapshots (template_digest, tenant);
CREATE INDEX sandboxes_by_release ON sandboxes (template_digest, tenant);
CREATE INDEX sandboxes_not_resting ON sandboxes (tenant, created_at, id)
  WHERE (state IN ('creating', 'running', 'failed') OR wakes_on_any_use = 1);
)";

constexpr std::array kMigrations{kFirstSchema, kSnapshotsAndQueues, kEgress, kExpiryAndIngress, kTemplates,
                                 kTeams,       kManySandboxes};

}  // namespace

std::span<const char* const> migrations() { return kMigrations; }

}  // namespace airlock::store
