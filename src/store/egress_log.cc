#include "store/egress_log.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "model/checks.h"
#include "store/columns.h"
#include "store/sandboxes.h"

namespace airlock::store {
namespace {

using egress::Decision;

constexpr std::string_view kColumns =
    "seq, decided_at, kind, outcome, host, port, method, path, rule, detail, count";

// A flood of allowed requests also makes a steady stream of kDropped lines.
bool is_refusal(const Decision& decision) {
  return decision.outcome == Decision::Outcome::kRefused && decision.kind != Decision::Kind::kDropped;
}

Result<> insert_line(Database& db, const TenantId& tenant, SandboxId id, int64_t seq,
                     const Decision& decision) {
  // clang-format off
  const Parameters values{
      tenant.name, id.text(), is_refusal(decision), seq, decision.time,
      kDecisionKinds.at(static_cast<size_t>(decision.kind)),
      kDecisionOutcomes.at(static_cast<size_t>(decision.outcome)),
      decision.host, decision.port, decision.method, decision.path, decision.rule, decision.detail,
      decision.count};
  // clang-format on
  static const std::string sql =
      fmt::format("INSERT INTO egress_log (tenant, sandbox_id, is_refusal, {}) VALUES ({})", kColumns,
                  marks(values.size()));
  return db.defer(sql, values);
}

Result<LoggedDecision> read_line(const Row& row) {
  LoggedDecision line{.seq = static_cast<uint64_t>(row[0].integer()),
                      .decision = {.time = row[1].time(),
                                   .host = row[4].text(),
                                   .port = static_cast<uint16_t>(row[5].integer()),
                                   .method = row[6].text(),
                                   .path = row[7].text(),
                                   .rule = row[8].text(),
                                   .detail = row[9].text(),
                                   .count = static_cast<uint64_t>(row[10].integer())}};
  const auto parse_kind = [](std::string_view name) {
    return parse_enum<Decision::Kind>(kDecisionKinds, name);
  };
  const auto parse_outcome = [](std::string_view name) {
    return parse_enum<Decision::Outcome>(kDecisionOutcomes, name);
  };
  TRY(line.decision.kind, decode(row[2], parse_kind));
  TRY(line.decision.outcome, decode(row[3], parse_outcome));
  return line;
}

Result<> trim(Database& db, const TenantId& tenant, SandboxId id, bool refusals) {
  return db.defer(
      "DELETE FROM egress_log WHERE tenant = ?1 AND sandbox_id = ?2 AND is_refusal = ?3 AND seq <= "
      "(SELECT seq FROM egress_log WHERE tenant = ?1 AND sandbox_id = ?2 AND is_refusal = ?3 "
      "ORDER BY seq DESC LIMIT 1 OFFSET ?4)",
      {tenant.name, id.text(), refusals, kMostLogLinesOfAKind});
}

}  // namespace

// The newest line is never erased, so no number is used twice.
Result<> append_decisions(Database& db, const TenantId& tenant, SandboxId id,
                          std::span<const Decision> decisions) {
  TRY(get_sandbox_state(db, tenant, id));
  TRY(const auto last, db.query("SELECT max(seq) FROM egress_log WHERE tenant = ? AND sandbox_id = ?",
                                {tenant.name, id.text()}));
  int64_t seq = last[0][0].integer();
  for (const Decision& decision : decisions) TRY(insert_line(db, tenant, id, ++seq, decision));
  if (std::cmp_less_equal(seq, kMostLogLinesOfAKind)) return {};
  TRY(trim(db, tenant, id, /*refusals=*/true));
  return trim(db, tenant, id, /*refusals=*/false);
}

Result<std::vector<LoggedDecision>> read_decisions(Database& db, const TenantId& tenant, SandboxId id,
                                                   uint64_t after, size_t most) {
  const std::string sql = fmt::format(
      "SELECT {} FROM egress_log WHERE tenant = ? AND sandbox_id = ? AND seq > ? ORDER BY seq LIMIT ?",
      kColumns);
  TRY(const auto rows, db.query(sql, {tenant.name, id.text(), std::min<uint64_t>(after, INT64_MAX), most}));
  std::vector<LoggedDecision> lines;
  for (const Row& row : rows) {
    TRY(lines.emplace_back(), read_line(row));
  }
  return lines;
}

}  // namespace airlock::store
