#include "store/builds.h"

#include <array>

#include "base/text.h"
#include "model/checks.h"
#include "store/columns.h"
#include "store/paging.h"

namespace airlock::store {
namespace {

constexpr std::string_view kList = "builds";
constexpr std::string_view kColumns =
    "tenant, id, name, tags, asked_vcpu, asked_memory_mib, asked_disk_mib, state, failure_message, "
    "failure_step, release_digest, created_at, ended_at";

constexpr size_t kLinesInARow = 256;
constexpr size_t kWordsInALine = 4;
constexpr std::array<std::string_view, 4> kLevelNames{"info", "output", "warning", "error"};

std::optional<BuildLine::Level> parse_level(std::string_view name) {
  return parse_enum<BuildLine::Level>(kLevelNames, name);
}

Result<Build> read_build(const Row& row) {
  Build build{.tenant = {row[0].text()},
              .target = {.name = row[2].text(),
                         .tags = unpack(row[3]),
                         .resources = {row[4].optional_integer(), row[5].optional_integer(),
                                       row[6].optional_integer()}},
              .release = row[10].optional_text(),
              .created_at = row[11].time()};
  TRY(build.id, decode(row[1], BuildId::parse));
  TRY(build.state, decode(row[7], parse_build_state));
  if (!row[8].is_null()) build.failure = {.message = row[8].text(), .step = row[9].text()};
  if (!row[12].is_null()) build.ended_at = row[12].time();
  return build;
}

Result<> trim_builds(Database& db, const TenantId& tenant) {
  return db.defer(
      "DELETE FROM builds WHERE tenant = ? AND ended_at IS NOT NULL AND id NOT IN "
      "(SELECT id FROM builds WHERE tenant = ? AND ended_at IS NOT NULL "
      "ORDER BY ended_at DESC, id DESC LIMIT ?) "
      "AND id NOT IN (SELECT build_id FROM template_tags WHERE tenant = ?) "
      "AND id NOT IN (SELECT build_id FROM images WHERE tenant = ?)",
      {tenant.name, tenant.name, kMostEndedBuilds, tenant.name, tenant.name});
}

}  // namespace

Result<> insert_build(Database& db, const Build& build) {
  const RequestedResources& asked = build.target.resources;
  TRY(db.defer(fmt::format("INSERT INTO builds ({}) VALUES ({}, NULL, NULL, ?, ?, ?)", kColumns, marks(8)),
               {build.tenant.name, build.id.text(), build.target.name, pack(build.target.tags), asked.vcpu,
                asked.memory_mib, asked.disk_mib, name_of(build.state), build.release, build.created_at,
                build.ended_at}));
  return trim_builds(db, build.tenant);
}

Result<> update_build(Database& db, const Build& build) {
  const auto& failure = build.failure;
  return db.defer(
      "UPDATE builds SET state = ?, failure_message = ?, failure_step = ?, release_digest = ?, "
      "ended_at = ? WHERE tenant = ? AND id = ? AND ended_at IS NULL",
      {name_of(build.state), failure ? failure->message : Value{}, failure ? failure->step : Value{},
       build.release, build.ended_at, build.tenant.name, build.id.text()});
}

Result<> cancel_builds(Database& db, const TenantId& tenant, const std::string& name,
                       const std::string& reason, Time now) {
  return db.defer(
      "UPDATE builds SET state = 'cancelled', failure_message = ?, ended_at = ? "
      "WHERE tenant = ? AND name = ? AND ended_at IS NULL",
      {reason, now, tenant.name, name});
}

Result<Build> get_build(Database& db, const TenantId& tenant, BuildId id) {
  TRY(const auto rows, db.query(fmt::format("SELECT {} FROM builds WHERE tenant = ? AND id = ?", kColumns),
                                {tenant.name, id.text()}));
  if (rows.empty()) return no_such_build(id);
  return read_build(rows[0]);
}

Result<int64_t> count_waiting_builds(Database& db, const TenantId& tenant) {
  TRY(const auto rows,
      db.query("SELECT count(*) FROM builds WHERE tenant = ? AND state = 'waiting' AND ended_at IS NULL",
               {tenant.name}));
  return rows[0][0].integer();
}

Result<Page<Build>> list_builds(Database& db, const TenantId& tenant, const std::optional<std::string>& name,
                                const PageRequest& page) {
  TRY(const size_t size, page_size(page));
  TRY(const auto after, Position::from(kList, page));
  TRY(const auto rows,
      db.query(fmt::format("SELECT {} FROM builds WHERE tenant = ? AND (created_at, id) < (?, ?) "
                           "AND name = coalesce(?, name) ORDER BY created_at DESC, id DESC LIMIT ?",
                           kColumns),
               {tenant.name, after.created_at, after.id, name, size + 1}));
  return page_of(kList, rows, size, read_build);
}

Result<> append_lines(Database& db, const TenantId& tenant, BuildId id, size_t first,
                      std::span<const BuildLine> lines) {
  while (!lines.empty()) {
    const auto batch = lines.first(std::min(lines.size(), kLinesInARow));
    std::vector<std::string> words;
    for (const BuildLine& line : batch) {
      words.insert(words.end(),
                   {std::to_string(Value{line.time}.integer()),
                    std::string{kLevelNames.at(static_cast<size_t>(line.level))}, line.step, line.text});
    }
    TRY(db.defer(
        "INSERT INTO build_logs (tenant, build_id, first_line, line_count, lines) VALUES (?, ?, ?, ?, ?)",
        {tenant.name, id.text(), first, batch.size(), pack(words)}));
    first += batch.size();
    lines = lines.subspan(batch.size());
  }
  return {};
}

Result<std::vector<BuildLine>> get_lines(Database& db, const TenantId& tenant, BuildId id, size_t first,
                                         size_t most) {
  first = std::min<size_t>(first, INT32_MAX);
  TRY(const auto rows, db.query("SELECT first_line, lines FROM build_logs WHERE tenant = ? AND build_id = ? "
                                "AND first_line + line_count > ? AND first_line < ? ORDER BY first_line",
                                {tenant.name, id.text(), first, first + most}));
  std::vector<BuildLine> lines;
  for (const Row& row : rows) {
    const auto words = unpack(row[1]);
    const size_t skipped = first - std::min(first, static_cast<size_t>(row[0].integer()));
    for (size_t i = skipped * kWordsInALine; i + kWordsInALine <= words.size() && lines.size() < most;
         i += kWordsInALine) {
      TRY(const int64_t time, decode(words[i], parse_number<int64_t>));
      TRY(const BuildLine::Level level, decode(words[i + 1], parse_level));
      lines.push_back({Value{time}.time(), level, words[i + 2], words[i + 3]});
    }
  }
  return lines;
}

}  // namespace airlock::store
