// Metrics and logs.
#include <algorithm>
#include <array>

#include "api/e2b/handlers.h"
#include "api/e2b/requests.h"
#include "base/text.h"
#include "control/supervisor.h"
#include "model/checks.h"
#include "model/time_text.h"

namespace airlock::api::e2b {
namespace {

constexpr int64_t kNoBound = std::numeric_limits<int64_t>::max();
constexpr int64_t kMostLines = 1000;
constexpr size_t kMostMeasuredAtOnce = 100;

// In the order of log::Level.
constexpr std::array<std::string_view, 4> kLevels{"debug", "info", "warn", "error"};

int64_t count_of(Duration unit, Time time) { return time.time_since_epoch() / unit; }

Json metric_json(const session::Sample& sample, const Resources& size) {
  const agent::Usage& usage = sample.usage;
  return Json::object({{"timestamp", format_time(sample.time)},
                       {"timestampUnix", count_of(1s, sample.time)},
                       {"cpuCount", size.vcpu},
                       {"cpuUsedPct", Json::decimal(100 * sample.cpu_share)},
                       {"memUsed", usage.memory_used},
                       {"memTotal", usage.memory_total},
                       {"memCache", usage.memory_cached},
                       {"diskUsed", usage.disk_used},
                       {"diskTotal", usage.disk_total}});
}

LogLine line_for(const Operation& operation) {
  const bool succeeded = operation.state == OperationState::kSucceeded;
  return {
      .time = operation.updated_at(),
      .level = operation.state == OperationState::kFailed ? log::Level::kError : log::Level::kInfo,
      .logger = "sandbox",
      .message = fmt::format("{} by {} {}{}{}", verb_of(operation.kind), name_of(operation.cause),
                             name_of(operation.state), succeeded ? "" : ": ", printable(operation.error))};
}

LogLine line_for(const egress::Decision& decision) {
  std::string message = fmt::format("{} {} {}", kDecisionOutcomes.at(static_cast<size_t>(decision.outcome)),
                                    kDecisionKinds.at(static_cast<size_t>(decision.kind)), decision.host);
  if (decision.port != 0) message += fmt::format(":{}", decision.port);
  message += fmt::format(" ({})", decision.detail.empty() ? decision.rule : decision.detail);
  return {decision.time, log::Level::kWarning, "network", std::move(message)};
}

Task<Result<>> add_refusals(Call& call, SandboxId id, std::vector<LogLine>& lines) {
  for (uint64_t after = 0;;) {
    CO_TRY(const auto page,
           co_await call.services.control.networks().read_log(call.tenant, id, after, kMostLines));
    for (const auto& [seq, decision] : page.items) {
      if (decision.outcome != egress::Decision::Outcome::kAllowed) lines.push_back(line_for(decision));
      after = seq;
    }
    if (!page.next_cursor || lines.size() > 2 * kMostLines + kMostJournalLines) co_return Result<>{};
  }
}

// Oldest first. Of a sandbox that has been deleted, only its operations are left.
Task<Result<std::vector<LogLine>>> read_lines(Call& call) {
  CO_TRY(const SandboxId id, call.sandbox_id());
  CO_TRY(const auto history, co_await call.sandboxes().get_history(call.tenant, id, kMostLines));
  if (history.empty()) CO_TRY(call.sandbox());
  std::vector<LogLine> lines;
  for (const Operation& operation : history) {
    if (operation.kind != OperationKind::kUpdate) lines.push_back(line_for(operation));
  }
  if (call.sandboxes().find(call.tenant, id)) {
    std::ranges::copy(call.services.journal.read(id), std::back_inserter(lines));
    CO_TRY(co_await add_refusals(call, id, lines));
  }
  std::ranges::sort(lines, {}, &LogLine::time);
  co_return lines;
}

Json entry_json(const LogLine& line) {
  return Json::object({{"timestamp", format_time(line.time)},
                       {"level", kLevels.at(static_cast<size_t>(line.level))},
                       {"message", line.message},
                       {"fields", Json::object({{"logger", line.logger}})}});
}

// The CLI parses each `line` again.
Json text_json(const LogLine& line) {
  const Json inner = Json::object({{"level", kLevels.at(static_cast<size_t>(line.level))},
                                   {"logger", line.logger},
                                   {"message", line.message}});
  return Json::object({{"timestamp", format_time(line.time)}, {"line", inner.text()}});
}

Result<> cut_to_limit(const Call& call, std::vector<LogLine>& lines) {
  TRY(const auto limit, read_integer(call.request(), "limit", 0, kMostLines));
  lines.resize(std::min<size_t>(lines.size(), limit.value_or(kMostLines)));
  return {};
}

}  // namespace

Task<Result<>> get_metrics(Call& call) {
  CO_TRY(const auto sandbox, call.sandbox());
  CO_TRY(const auto start, read_integer(call.request(), "start", 0, kNoBound));
  CO_TRY(const auto end, read_integer(call.request(), "end", 0, kNoBound));
  CO_TRY(const auto samples, co_await call.services.sessions.meter().read(call.tenant, sandbox->ref().id));
  Json metrics = Json::array();
  for (const session::Sample& sample : samples) {
    const int64_t second = count_of(1s, sample.time);
    if (second >= start.value_or(0) && second <= end.value_or(kNoBound)) {
      metrics.push(metric_json(sample, sandbox->record().resources));
    }
  }
  co_return co_await call.reply(200, std::move(metrics));
}

// Those that are not running are left out.
Task<Result<>> get_latest_metrics(Call& call) {
  const auto ids = split(call.request().parameter("sandbox_ids").value_or(""), ',');
  if (ids.size() > kMostMeasuredAtOnce) {
    co_return invalid_field("sandbox_ids", fmt::format("must have at most {} ids", kMostMeasuredAtOnce));
  }
  Json latest = Json::object();
  for (const std::string_view text : std::set<std::string_view>{ids.begin(), ids.end()}) {
    const auto sandbox = call.sandboxes().find(call.tenant, parse_sandbox_id(text).value_or(SandboxId{}));
    if (!sandbox || phase_of(**sandbox) != Phase::kRunning) continue;
    const auto samples = co_await call.services.sessions.meter().read(call.tenant, (*sandbox)->ref().id);
    if (samples && !samples->empty())
      latest.add(text, metric_json(samples->back(), (*sandbox)->record().resources));
  }
  co_return co_await call.reply(200, Json::object({{"sandboxes", latest}}));
}

Task<Result<>> get_logs(Call& call) {
  CO_TRY(const auto start, read_integer(call.request(), "start", 0, kNoBound));
  CO_TRY(auto lines, co_await read_lines(call));
  std::erase_if(lines, [&](const LogLine& line) { return count_of(1ms, line.time) < start.value_or(0); });
  CO_TRY(cut_to_limit(call, lines));
  co_return co_await call.reply(200, Json::object({{"logs", Json::array_of(lines, text_json)},
                                                   {"logEntries", Json::array_of(lines, entry_json)}}));
}

Task<Result<>> search_logs(Call& call) {
  const http::Request& request = call.request();
  CO_TRY(const auto cursor, read_integer(request, "cursor", 0, kNoBound));
  const std::string_view direction = request.parameter("direction").value_or("forward");
  const bool forward = direction == "forward";
  if (!forward && direction != "backward")
    co_return invalid_field("direction", "must be forward or backward");
  const auto least = parse_enum<log::Level>(kLevels, request.parameter("level").value_or("debug"));
  if (!least) co_return invalid_field("level", "must be debug, info, warn or error");

  CO_TRY(auto lines, co_await read_lines(call));
  std::erase_if(lines, [&](const LogLine& line) {
    const int64_t time = count_of(1ms, line.time);
    const bool is_behind = cursor && (forward ? time < *cursor : time > *cursor);
    return is_behind || line.level < *least ||
           !line.message.contains(request.parameter("search").value_or(""));
  });
  if (!forward) std::ranges::reverse(lines);
  CO_TRY(cut_to_limit(call, lines));
  co_return co_await call.reply(200, Json::object({{"logs", Json::array_of(lines, entry_json)}}));
}

}  // namespace airlock::api::e2b
