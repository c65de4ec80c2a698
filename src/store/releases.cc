#include "store/releases.h"

#include "store/columns.h"
#include "store/policies.h"

namespace airlock::store {
namespace {

constexpr std::string_view kColumns =
    "digest, layer_id, vcpu, memory_mib, disk_mib, size_bytes, built_at, defaults, start_argv, ready_argv, "
    "rehearse_argv, network_policy";

Resources read_resources(const Row& row, size_t first) {
  const auto size = [&](size_t index) { return static_cast<uint32_t>(row[first + index].integer()); };
  return {size(0), size(1), size(2)};
}

Result<Release> read_release(const Row& row) {
  Release release{.digest = row[0].text(),
                  .resources = read_resources(row, 2),
                  .startup = {.start = unpack(row[8]), .ready = unpack(row[9]), .rehearse = unpack(row[10])},
                  .size_bytes = static_cast<uint64_t>(row[5].integer()),
                  .built_at = row[6].time()};
  TRY(release.layer, decode(row[1], SnapshotId::parse));
  TRY(release.defaults, parse_run_defaults(row[7].text()));
  TRY(release.network_policy, read_policy(row[11]));
  return release;
}

}  // namespace

Result<> insert_release(Database& db, const TenantId& tenant, const Release& release, Time now) {
  TRY(const std::string policy, text_to_store(release.network_policy));
  const Resources& size = release.resources;
  const Startup& startup = release.startup;
  // clang-format off
  const Parameters values{
      tenant.name, now, release.digest, release.layer.text(), size.vcpu, size.memory_mib, size.disk_mib,
      release.size_bytes, release.built_at, Blob{to_text(release.defaults)},
      pack(startup.start), pack(startup.ready), pack(startup.rehearse), policy};
  // clang-format on
  TRY(db.defer(fmt::format("INSERT INTO releases (tenant, used_at, {}) VALUES ({}) ON CONFLICT DO NOTHING",
                           kColumns, marks(values.size())),
               values));
  TRY(get_release(db, tenant, release.digest));  // One that cannot be read back would break every list.
  return {};
}

Result<std::optional<Release>> find_release(Database& db, const TenantId& tenant, const std::string& digest) {
  TRY(const auto rows,
      db.query(fmt::format("SELECT {} FROM releases WHERE tenant = ? AND digest = ?", kColumns),
               {tenant.name, digest}));
  if (rows.empty()) return std::nullopt;
  return read_release(rows[0]);
}

Result<Release> get_release(Database& db, const TenantId& tenant, const std::string& digest) {
  TRY(auto release, find_release(db, tenant, digest));
  if (!release) return no_such_template(digest);
  return *std::move(release);
}

Result<ReleaseSummary> get_release_summary(Database& db, const TenantId& tenant, const std::string& digest) {
  TRY(const auto rows, db.query("SELECT size_bytes, built_at, vcpu, memory_mib, disk_mib FROM releases WHERE "
                                "tenant = ? AND digest = ?",
                                {tenant.name, digest}));
  if (rows.empty()) return no_such_template(digest);
  return ReleaseSummary{.digest = digest,
                        .resources = read_resources(rows[0], 2),
                        .size_bytes = static_cast<uint64_t>(rows[0][0].integer()),
                        .built_at = rows[0][1].time()};
}

Result<bool> is_an_origin(Database& db, const TenantId& tenant, const std::string& digest) {
  TRY(const auto rows, db.query("SELECT 1 FROM snapshots WHERE tenant = ? AND template_digest = ? UNION ALL "
                                "SELECT 1 FROM sandboxes WHERE tenant = ? AND template_digest = ? LIMIT 1",
                                {tenant.name, digest, tenant.name, digest}));
  return !rows.empty();
}

Result<> put_image(Database& db, const std::string& key, const Build& build) {
  return db.defer(
      "INSERT INTO images (tenant, image_key, digest, build_id) VALUES (?, ?, ?, ?) "
      "ON CONFLICT (tenant, image_key) DO UPDATE SET digest = excluded.digest, build_id = excluded.build_id",
      {build.tenant.name, key, build.release, build.id.text()});
}

Result<std::optional<FoundRelease>> find_image(Database& db, const TenantId& tenant, const std::string& key) {
  TRY(const auto rows,
      db.query("SELECT digest, build_id FROM images WHERE tenant = ? AND image_key = ?", {tenant.name, key}));
  if (rows.empty()) return std::nullopt;
  FoundRelease found;
  TRY(found.release, get_release(db, tenant, rows[0][0].text()));
  TRY(found.build, decode(rows[0][1], BuildId::parse));
  return found;
}

}  // namespace airlock::store
