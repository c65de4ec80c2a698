#include "cli/client/egress_text.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "cli/client/commands.h"
#include "cli/client/replies.h"
#include "cli/text_formats.h"
#include "model/checks.h"
#include "model/egress/shorthand.h"
#include "model/egress/suggest.h"
#include "model/egress_log.h"

namespace airlock::cli {
namespace {

using egress::Decision;

constexpr size_t kMostFlagsShown = 4;  // For one host.

Decision read_decision(const json::value& entry) {
  const auto text = [&](std::string_view key) { return text_of(field(entry, key)); };
  return {.kind = parse_enum<Decision::Kind>(kDecisionKinds, text("kind")).value_or(Decision::Kind::kDropped),
          .outcome = parse_enum<Decision::Outcome>(kDecisionOutcomes, text("outcome"))
                         .value_or(Decision::Outcome::kFailed),
          .host = text("host"),
          .port = parse_number<uint16_t>(text("port")).value_or(0),
          .method = text("method"),
          .path = text("path"),
          .rule = text("rule"),
          .detail = text("detail"),
          .count = parse_number<uint64_t>(text("count")).value_or(1)};
}

std::string place_of(const Decision& decision) {
  if (decision.port == 0) return decision.host;
  if (decision.host.contains(':')) return fmt::format("[{}]:{}", decision.host, decision.port);
  return fmt::format("{}:{}", decision.host, decision.port);
}

std::string request_of(const Decision& decision) {
  return fmt::format("{}{}{}{}", decision.method, decision.method.empty() ? "" : " ", place_of(decision),
                     decision.path);
}

std::string reason_of(const Decision& decision) {
  if (decision.rule.empty() || decision.detail.empty()) return decision.rule + decision.detail;
  return fmt::format("{}: {}", decision.rule, decision.detail);
}

std::string table_line(const Row& cells) {
  const std::string line = fmt::format("{:<20}  {:<7}  {:<7}  {:>5}  {:<48}  {}", cells[0], cells[1],
                                       cells[2], cells[3], cells[4], cells[5]);
  return printable(trim(line)) + '\n';
}

// No --allow gets past a denial, the ceiling, or the platform's and the gateway's own guards.
bool lacked_only_a_rule(const Decision& decision) {
  return decision.outcome == Decision::Outcome::kRefused &&
         (decision.rule == "default_action" || decision.rule == "no policy");
}

Words rules_of(const egress::Document& document) {
  Words rules;
  for (const egress::Allowance& allowance : document.allow) {
    for (std::string& rule : egress::to_shorthand(allowance)) rules.push_back(std::move(rule));
  }
  return rules;
}

std::string as_flags(const Words& rules) {
  std::string flags;
  for (const std::string& rule : rules)
    flags += (flags.empty() ? "--allow " : " --allow ") + shell_quote(rule);
  return flags;
}

std::string advice_for(const std::vector<Decision>& group) {
  const Decision& first = group.front();
  if (!lacked_only_a_rule(first)) return "";
  Words rules = rules_of(egress::suggest(group));
  if (rules.size() > kMostFlagsShown) rules = {place_of(first)};
  return rules.empty() ? "" : "; to permit it: " + as_flags(rules);
}

std::string describe(const std::vector<Decision>& group) {
  const Decision& first = group.front();
  uint64_t count = 0;
  for (const Decision& decision : group) count += decision.count;
  const bool is_one_request = std::ranges::all_of(
      group, [&](const Decision& other) { return request_of(other) == request_of(first); });
  return fmt::format("{} {}{}{} ({}){}", first.outcome == Decision::Outcome::kRefused ? "refused" : "failed",
                     first.kind == Decision::Kind::kDns ? "lookup of " : "",
                     is_one_request ? request_of(first) : place_of(first),
                     count > 1 ? fmt::format(", {} times", count) : "", reason_of(first), advice_for(group));
}

// In the order in which each began. A lookup says less than the connection that followed it, and is left out.
std::vector<std::vector<Decision>> group_setbacks(const std::vector<Decision>& setbacks) {
  std::set<std::string_view> dialled;
  for (const Decision& decision : setbacks) {
    if (decision.kind != Decision::Kind::kDns) dialled.insert(decision.host);
  }
  std::vector<std::vector<Decision>> groups;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const Decision& decision : setbacks) {
    if (decision.kind == Decision::Kind::kDns && dialled.contains(decision.host)) continue;
    const auto [position, is_new] =
        positions.try_emplace({place_of(decision), reason_of(decision)}, groups.size());
    if (is_new) groups.emplace_back();
    groups[position->second].push_back(decision);
  }
  return groups;
}

}  // namespace

std::string log_heading() { return table_line({"TIME", "OUTCOME", "KIND", "COUNT", "DESTINATION", "RULE"}); }

std::string format_log_entry(const json::value& entry) {
  const Decision decision = read_decision(entry);
  return table_line({time_of(field(entry, "time")), text_of(field(entry, "outcome")),
                     text_of(field(entry, "kind")), std::to_string(decision.count), request_of(decision),
                     reason_of(decision)});
}

std::string allow_flags(const egress::Document& document) {
  return document == egress::Document{.allow = document.allow} ? as_flags(rules_of(document)) : "";
}

std::vector<std::string> summarise_refusals(const json::array& log) {
  std::vector<Decision> setbacks;
  for (const json::value& entry : log) {
    Decision decision = read_decision(entry);
    if (decision.kind != Decision::Kind::kDropped && decision.outcome != Decision::Outcome::kAllowed)
      setbacks.push_back(std::move(decision));
  }
  const auto groups = group_setbacks(setbacks);
  std::vector<std::string> lines;
  for (size_t i = 0; i < std::min(groups.size(), kMostRefusalsShown); ++i)
    lines.push_back(describe(groups[i]));
  if (groups.size() > lines.size())
    lines.push_back(fmt::format("and {} more were refused or failed", groups.size() - lines.size()));
  return lines;
}

}  // namespace airlock::cli
