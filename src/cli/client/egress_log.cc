#include "cli/client/egress_log.h"

#include "cli/client/egress_text.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"
#include "http/events.h"

namespace airlock::cli {
namespace {

constexpr size_t kEventLimit = 64 * kKiB;

std::string log_path(std::string_view sandbox_id) { return sandbox_path(sandbox_id) + "/egress-log"; }

Task<Result<json::array>> fetch_log(ApiClient& api, std::string_view sandbox_id) {
  return list_all(api, log_path(sandbox_id), {{.name = "limit", .value = "1000"}});
}

bool is_wanted(const json::value& entry, const EgressCommand& options) {
  return !options.refused_only || field(entry, "outcome") == "refused";
}

Task<Result<int>> follow(ApiClient& api, std::string sandbox_id, EgressCommand options) {
  CO_TRY(http::Client stream, co_await api.open("GET", log_path(sandbox_id), nullptr, "text/event-stream"));
  if (!options.as_json) CO_TRY(co_await print(log_heading()));
  for (http::EventParser parser{kEventLimit};;) {
    const auto piece = co_await stream.read_piece();
    if (!piece) co_return while_doing("lost the connection to the server", piece.error());
    if (piece->empty()) co_return 0;
    CO_TRY(const std::vector<http::Event> events, parser.feed(*piece));
    for (const http::Event& event : events) {
      CO_TRY(const json::value entry, parse_json(event.data));
      if (event.name == "error") co_return fail(Code::kUnavailable, "{}", text_of(field(entry, "message")));
      if (event.name != "decision" || !is_wanted(entry, options)) continue;
      CO_TRY(co_await print(options.as_json ? format_json(entry) : format_log_entry(entry)));
    }
  }
}

}  // namespace

Task<Result<int>> show_egress_log(ApiClient& api, std::string sandbox_id, EgressCommand options) {
  if (options.follow) co_return co_await follow(api, std::move(sandbox_id), std::move(options));
  CO_TRY(const json::array log, co_await fetch_log(api, sandbox_id));
  json::array wanted;
  for (const json::value& entry : log) {
    if (is_wanted(entry, options)) wanted.push_back(entry);
  }
  if (options.as_json) co_return co_await print(format_json(wanted));
  std::string table = log_heading();
  for (const json::value& entry : wanted) table += format_log_entry(entry);
  co_return co_await print(std::move(table));
}

Task<Result<>> report_refusals(ApiClient& api, std::string sandbox_id) {
  CO_TRY(const json::array log, co_await fetch_log(api, sandbox_id));
  for (const std::string& line : summarise_refusals(log)) complain(line);
  co_return Result<>{};
}

}  // namespace airlock::cli
