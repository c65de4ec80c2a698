#include "cli/client/nodes.h"

#include <algorithm>

#include "base/text.h"
#include "cli/client/naming.h"
#include "cli/console.h"
#include "cli/text_formats.h"
#include "model/time_text.h"

namespace airlock::cli {
namespace {

constexpr const char* kNodesPath = "/v1/nodes";
constexpr Naming kNodes{.one = "node", .many = "nodes", .id_prefix = "node_", .name_key = "name"};
constexpr size_t kShortNodeId = 13;  // "node_" and eight digits.
constexpr Duration kBetweenLooks = 500ms;

std::string text_at(const json::value& node, std::string_view key) { return text_of(field(node, key)); }

// "1.0 GiB of 7.5 GiB".
std::string format_room(const json::value& node, std::string_view key) {
  const auto amount = [&](std::string_view part) {
    const auto mebibytes = parse_number<uint32_t>(text_at(field(node, part), key));
    return mebibytes ? format_bytes(uint64_t{*mebibytes} * kMiB) : "?";
  };
  return fmt::format("{} of {}", amount("promised"), amount("capacity"));
}

std::string format_nodes(const json::array& nodes) {
  std::vector<Row> rows{
      {"ID", "NAME", "HEALTH", "MODE", "SANDBOXES", "MEMORY", "DISK", "ISOLATION", "VERSION", "ADDRESS"}};
  for (const json::value& node : nodes) {
    rows.push_back({text_at(node, "id").substr(0, kShortNodeId), text_at(node, "name"),
                    text_at(node, "health"), text_at(node, "mode"), text_at(node, "sandboxes"),
                    format_room(node, "memory_mib"), format_room(node, "disk_mib"),
                    text_at(node, "isolation"), text_at(node, "version"), text_at(node, "address")});
  }
  return format_table(std::move(rows));
}

Task<Result<int>> show_all(ApiClient& api, VerbOptions options) {
  CO_TRY(const json::array nodes, co_await list_all(api, kNodesPath));
  if (options.as_json) co_return co_await print(format_json(nodes));
  co_return co_await print(options.quiet ? format_ids(nodes) : format_nodes(nodes));
}

// A whole name is left to the server, which passes over the lost nodes that had it before.
Task<Result<std::string>> find_path(ApiClient& api, std::string reference) {
  CO_TRY(const json::array nodes, co_await list_all(api, kNodesPath));
  const auto has_name = [&](const json::value& node) { return text_at(node, "name") == reference; };
  if (reference.empty() || std::ranges::none_of(nodes, has_name)) {
    CO_TRY(reference, pick(nodes, reference, kNodes));
  }
  co_return fmt::format("{}/{}", kNodesPath, http::escape(reference));
}

// Keeps `node` up to date until it has no sandboxes. A look that fails ends nothing: a replica may be
// restarting, and the drain goes on meanwhile.
Task<Result<>> follow_drain(ApiClient& api, json::value& node, bool is_quiet) {
  const std::string name = printable(text_at(node, "name"));
  const std::string id = text_at(node, "id");
  std::string told;
  std::string trouble;
  while (text_at(node, "sandboxes") != "0") {
    const std::string left = printable(text_at(node, "sandboxes"));
    if (text_at(node, "mode") != "draining")
      co_return fail(Code::kConflict, "the drain of {} was called off, with {} left", name, left);
    if (text_at(node, "health") == "lost")
      co_return fail(Code::kUnavailable, "{} is lost, with {} left", name, left);

    std::string news = fmt::format("{}: {} left to move{}\n", name, left, trouble);
    if (!is_quiet && news != told) std::ignore = co_await write_errors(news);
    told = std::move(news);

    co_await api.clock().sleep(kBetweenLooks);
    const auto nodes = co_await list_all(api, kNodesPath);
    if (!nodes && nodes.error().code == Code::kUnauthenticated) co_return Failure{nodes.error()};
    trouble = nodes ? "" : fmt::format(" when last seen ({})", printable(nodes.error().message));
    if (!nodes) continue;
    const auto found =
        std::ranges::find_if(*nodes, [&](const json::value& each) { return text_at(each, "id") == id; });
    if (found == nodes->end()) co_return fail(Code::kNotFound, "{} has been removed", name);
    node = *found;
  }
  co_return Result<>{};
}

Task<Result<int>> change(ApiClient& api, VerbOptions options, std::optional<Duration> patience) {
  CO_TRY(const std::string path, co_await find_path(api, options.operands[0]));
  if (options.verb == "rm") {
    CO_TRY(const json::value reply, co_await api.call("DELETE", path));
    co_return co_await print(options.as_json ? format_json(reply) : "");
  }
  const char* const unless_drain = options.verb == "cordon" ? "cordoned" : "open";
  json::object body{{"mode", options.verb == "drain" ? "draining" : unless_drain}};
  CO_TRY(json::value node, co_await api.call("PATCH", path, std::move(body)));
  if (patience) {
    const Result<> drained =
        co_await with_deadline(api.clock(), *patience, "drain", follow_drain(api, node, options.quiet));
    if (!drained && drained.error().code == Code::kTimeout) {
      co_return fail(Code::kTimeout, "{} still has {} to move after {}; the drain goes on",
                     text_at(node, "name"), text_at(node, "sandboxes"), format_duration(*patience));
    }
    CO_TRY(drained);
  }
  if (options.as_json) co_return co_await print(format_json(node));
  co_return co_await print(printable(text_at(node, options.quiet ? "id" : "name")) + '\n');
}

}  // namespace

Result<int> manage_nodes(const DataDirFlag& data_dir, const VerbOptions& options, const DrainOptions& drain) {
  const std::string& verb = options.verb;
  const bool takes_node = verb == "cordon" || verb == "uncordon" || verb == "drain" || verb == "rm";
  if (options.operands.empty() ? verb != "ls" : !takes_node)
    return fail(Code::kInvalid, "node takes ls, or else cordon, uncordon, drain or rm and a NODE");
  if (verb != "drain" && (drain.no_wait || drain.timeout))
    return fail(Code::kInvalid, "--no-wait and --timeout are only for node drain");
  std::optional<Duration> patience;
  if (verb == "drain" && !drain.no_wait) {
    const auto timeout = parse_timeout(drain.timeout.value_or("1h"));
    if (!timeout) return while_doing("--timeout", timeout.error());
    TRY(patience, parse_duration("--timeout", *timeout));
  }
  return with_api(data_dir, [&](ApiClient& api) {
    return verb == "ls" ? show_all(api, options) : change(api, options, patience);
  });
}

}  // namespace airlock::cli
