// audit, events and usage: what has been done, what has happened, and what has been used.
#include <algorithm>

#include "base/text.h"
#include "cli/client/sandboxes.h"
#include "cli/client/team.h"
#include "cli/client/team_names.h"
#include "cli/console.h"
#include "cli/text_formats.h"
#include "http/events.h"

namespace airlock::cli {
namespace {

using Query = std::vector<http::Field>;

constexpr const char* kEventsPath = "/v1/events";
constexpr size_t kEventLimit = 256 * kKiB;
constexpr size_t kLargestPage = 1000;

std::string format_audit_log(const json::array& entries) {
  std::vector<Row> rows{{"TIME", "KEY", "NAME", "ACTION", "STATUS", "FROM", "TARGET"}};
  for (const json::value& entry : entries) {
    const auto text = [&](std::string_view key) { return text_of(field(entry, key)); };
    rows.push_back({time_of(field(entry, "time")), text("key_id").substr(0, kShortKeyId),
                    text("key_tenant") + '/' + text("key_name"), text("action"),
                    text("status").empty() ? "-" : text("status"), text("address"),
                    text("target").empty() ? text("path") : text("target")});
  }
  return format_table(std::move(rows));
}

Task<Result<int>> read_audit_log(ApiClient& api, AuditOptions options) {
  CO_TRY(const std::string path, co_await find_tenant_path(api, options.tenant));
  if (options.key) {
    CO_TRY(options.key, co_await find_key(api, path, *options.key));
  }
  json::array entries;
  std::string cursor;
  do {
    Query query{{"limit", std::to_string(std::min(options.count - entries.size(), kLargestPage))}};
    if (options.key) query.push_back({.name = "key_id", .value = *options.key});
    if (!cursor.empty()) query.push_back({.name = "cursor", .value = cursor});
    CO_TRY(const json::value page, co_await api.call("GET", path + "/audit-log" + http::format_query(query)));
    for (const json::value& entry : items_of(field(page, "data"))) entries.push_back(entry);
    cursor = text_of(field(page, "next_cursor"));
  } while (!cursor.empty() && entries.size() < options.count);
  co_return co_await print(options.as_json ? format_json(entries) : format_audit_log(entries));
}

// The widths are fixed, since a stream's later lines are not known.
std::string event_line(const Row& cells) {
  const std::string line = fmt::format("{:<7}  {:<20}  {:<12}  {:<19}  {:<18}  {:<9}  {:<10}  {}", cells[0],
                                       cells[1], cells[2], cells[3], cells[4], cells[5], cells[6], cells[7]);
  return printable(trim(line)) + '\n';
}

std::string event_heading() {
  return event_line({"SEQ", "TIME", "SANDBOX", "EVENT", "OPERATION", "STATE", "CAUSE", "MESSAGE"});
}

std::string format_event(const json::value& item) {
  const auto text = [&](std::string_view key) { return text_of(field(field(item, "event"), key)); };
  return event_line({text_of(field(item, "sequence")), time_of(field(item, "created_at")),
                     text("sandbox_id").substr(0, kShortSandboxId), text_of(field(item, "event_type")),
                     text("kind"), text("state"), text("cause"), text("message")});
}

// Notes in `options` how far it has come.
Task<Result<int>> print_stream(http::Client& stream, EventOptions& options) {
  if (!options.as_json) CO_TRY(co_await print(event_heading()));
  for (http::EventParser parser{kEventLimit};;) {
    const std::string_view piece = (co_await stream.read_piece()).value_or("");
    if (piece.empty()) co_return fail(Code::kUnavailable, "the stream of events has ended");
    CO_TRY(const auto events, parser.feed(piece));
    for (const http::Event& event : events) {
      CO_TRY(const json::value item, parse_json(event.data));
      if (event.name == "error") co_return fail(Code::kUnavailable, "{}", text_of(field(item, "message")));
      if (field(item, "sequence").is_null()) continue;
      CO_TRY(co_await print(options.as_json ? format_json(item) : format_event(item)));
      options.after = text_of(field(item, "sequence"));
      if (options.sandbox && field(field(item, "event"), "state") == "deleted") co_return 0;
    }
  }
}

Task<Result<int>> follow_events(ApiClient& api, Query query, EventOptions options) {
  CO_TRY(http::Client stream,
         co_await api.open("GET", kEventsPath + http::format_query(query), nullptr, "text/event-stream"));
  auto status = co_await print_stream(stream, options);
  if (status || status.error().code != Code::kUnavailable) co_return status;
  const auto caller = co_await api.call("GET", "/v1/whoami");
  if (!caller && caller.error().code == Code::kUnauthenticated) co_return Failure{caller.error()};
  if (options.after) status.error().message += "; to go on from there, add --after " + *options.after;
  co_return status;
}

Task<Result<int>> read_events(ApiClient& api, EventOptions options) {
  Query query;
  if (options.sandbox) {
    CO_TRY(std::string id, co_await find_sandbox(api, *options.sandbox));
    query.push_back({.name = "sandbox_id", .value = std::move(id)});
  }
  if (options.after) query.push_back({.name = "after", .value = *options.after});
  if (options.follow) co_return co_await follow_events(api, std::move(query), std::move(options));
  query.push_back({.name = "limit", .value = std::to_string(kLargestPage)});
  CO_TRY(const json::array items, co_await list_all(api, kEventsPath, std::move(query)));
  if (options.as_json) co_return co_await print(format_json(items));
  std::string table = event_heading();
  for (const json::value& item : items) table += format_event(item);
  co_return co_await print(std::move(table));
}

double number_of(const json::value& value) { return parse_number<double>(text_of(value)).value_or(0); }

std::string format_usage(const json::value& usage) {
  std::vector<Row> rows{{"TIME", "CPU", "MEMORY", "DISK"}};
  for (const json::value& sample : items_of(field(usage, "samples"))) {
    const auto size = [&](std::string_view key) {
      return format_bytes(parse_number<uint64_t>(text_of(field(sample, key))).value_or(0));
    };
    rows.push_back({time_of(field(sample, "time")),
                    fmt::format("{:.1f}%", number_of(field(sample, "cpu_percent"))),
                    size("memory_used_bytes") + " of " + size("memory_total_bytes"),
                    size("disk_used_bytes") + " of " + size("disk_total_bytes")});
  }
  const json::value& seconds = field(usage, "vm_cpu_seconds");
  return format_table(std::move(rows)) +
         (seconds.is_null()
              ? "\nIt has no VM now.\n"
              : fmt::format("\nIts VM has used {:.1f} s of the host's CPU.\n", number_of(seconds)));
}

Task<Result<int>> read_usage(ApiClient& api, UsageOptions options) {
  CO_TRY(const std::string id, co_await find_sandbox(api, options.sandbox));
  CO_TRY(json::value usage, co_await api.call("GET", sandbox_path(id) + "/usage"));
  if (items_of(field(usage, "samples")).size() > options.count) {
    json::array& samples = usage.at("samples").as_array();
    samples.erase(samples.begin(), samples.end() - options.count);
  }
  co_return co_await print(options.as_json ? format_json(usage) : format_usage(usage));
}

}  // namespace

Result<int> show_audit_log(const DataDirFlag& data_dir, const AuditOptions& options) {
  return with_api(data_dir, [&](ApiClient& api) { return read_audit_log(api, options); });
}

Result<int> show_events(const DataDirFlag& data_dir, const EventOptions& options) {
  if (options.after && !parse_number<uint64_t>(*options.after))
    return fail(Code::kInvalid, "--after: \"{}\" is not an event's number", *options.after);
  return with_api(data_dir, [&](ApiClient& api) { return read_events(api, options); });
}

Result<int> show_usage(const DataDirFlag& data_dir, const UsageOptions& options) {
  return with_api(data_dir, [&](ApiClient& api) { return read_usage(api, options); });
}

}  // namespace airlock::cli
