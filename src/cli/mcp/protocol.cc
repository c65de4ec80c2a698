#include "cli/mcp/protocol.h"

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>

#include "base/crypto.h"
#include "base/text.h"
#include "cli/client/replies.h"

namespace airlock::cli::mcp {
namespace {

constexpr std::string_view kStatelessVersion = "2026-07-28";
constexpr std::array<std::string_view, 4> kHandshakeVersions{"2025-11-25", "2025-06-18", "2025-03-26",
                                                             "2024-11-05"};
constexpr size_t kLongestEcho = 100;

enum Fault {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kUnsupportedVersion = -32022,
};

json::object refuse(const json::value& id, Fault fault, std::string_view message) {
  return {{"jsonrpc", "2.0"},
          {"id", id},
          {"error", {{"code", static_cast<int>(fault)}, {"message", to_valid_utf8(message)}}}};
}

json::object reply(const json::value& id, bool is_stateless, json::object result) {
  if (is_stateless) result["resultType"] = "complete";
  return {{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

bool is_id(const json::value& id) { return id.is_string() || id.is_int64() || id.is_uint64(); }

// Half of a surrogate pair, as JavaScript writes for a string that was cut, is refused by the parser. Without
// its id in the refusal, the client would wait for ever.
json::object refuse_unparsed(std::string line, const boost::system::error_code& fault) {
  for (size_t at = line.find("\\u"); at != std::string::npos; at = line.find("\\u", at + 2)) {
    if (at + 2 < line.size()) line[at + 2] = '0';
  }
  json::parse_options lenient;
  lenient.allow_invalid_utf8 = true;
  boost::system::error_code ignored;
  const json::value id = field(json::parse(line, ignored, {}, lenient), "id");
  const bool is_sound = is_id(id) && to_valid_utf8(text_of(id)) == text_of(id);
  return refuse(is_sound ? id : nullptr, kParseError, "the line is not JSON in UTF-8: " + fault.message());
}

json::object identity(const Offer& offer) { return {{"name", "airlock"}, {"version", offer.version}}; }

json::object introduction(const Offer& offer) {
  return {{"capabilities", {{"tools", json::object{}}}}, {"instructions", to_valid_utf8(offer.instructions)}};
}

json::object not_to_be_kept(json::object result) {
  result["ttlMs"] = 0;
  result["cacheScope"] = "private";
  return result;
}

json::object initialize(const Offer& offer, const json::value& params) {
  const auto* const asked = std::ranges::find(kHandshakeVersions, text_of(field(params, "protocolVersion")));
  json::object result = introduction(offer);
  result["protocolVersion"] = asked != kHandshakeVersions.end() ? *asked : kHandshakeVersions.front();
  result["serverInfo"] = identity(offer);
  return result;
}

json::array all_versions() {
  json::array versions(kHandshakeVersions.begin(), kHandshakeVersions.end());
  versions.emplace(versions.begin(), kStatelessVersion);
  return versions;
}

json::object discover(const Offer& offer) {
  json::object result = not_to_be_kept(introduction(offer));
  result["supportedVersions"] = all_versions();
  result["_meta"].emplace_object()["io.modelcontextprotocol/serverInfo"] = identity(offer);
  return result;
}

Step call_of(const Offer& offer, const json::value& id, bool is_stateless, const json::value& params) {
  const json::value& name = field(params, "name");
  const json::value& arguments = field(params, "arguments");
  if (std::ranges::none_of(offer.tools, [&](const json::value& tool) { return field(tool, "name") == name; }))
    return refuse(id, kInvalidParams, "there is no tool " + text_of(name).substr(0, kLongestEcho));
  if (!arguments.is_null() && !arguments.is_object())
    return refuse(id, kInvalidParams, "arguments must be an object");
  return Call{.id = id,
              .is_stateless = is_stateless,
              .tool = text_of(name),
              .arguments = arguments.is_null() ? json::object{} : arguments.get_object()};
}

Step answer(const Offer& offer, const json::value& id, std::string_view method, const json::value& params) {
  const json::value& version = field(field(params, "_meta"), "io.modelcontextprotocol/protocolVersion");
  const bool is_stateless = !version.is_null();
  if (is_stateless && std::ranges::count(all_versions(), version) == 0) {
    json::object refusal = refuse(id, kUnsupportedVersion, "this version of the protocol is not supported");
    refusal["error"].as_object()["data"] = {{"supported", all_versions()}, {"requested", text_of(version)}};
    return refusal;
  }
  if (method == "initialize") return reply(id, false, initialize(offer, params));
  if (method == "server/discover") return reply(id, true, discover(offer));
  if (method == "ping") return reply(id, is_stateless, {});
  if (method == "tools/call") return call_of(offer, id, is_stateless, params);
  if (method == "tools/list") {
    json::object result;
    result["tools"] = offer.tools;
    return reply(id, is_stateless, is_stateless ? not_to_be_kept(std::move(result)) : std::move(result));
  }
  return refuse(id, kMethodNotFound, fmt::format("there is no method {}", method.substr(0, kLongestEcho)));
}

}  // namespace

std::vector<std::optional<std::string>> Lines::feed(std::string_view bytes) {
  std::vector<std::optional<std::string>> lines;
  for (;;) {
    const size_t end = bytes.find('\n');
    const std::string_view piece = bytes.substr(0, end);
    if (!skipping_ && line_.size() + piece.size() > limit_) {
      skipping_ = true;
      line_ = {};
      lines.emplace_back();
    }
    if (!skipping_) line_ += piece;
    if (end == std::string_view::npos) return lines;
    if (!std::exchange(skipping_, false)) lines.emplace_back(std::exchange(line_, {}));
    bytes.remove_prefix(end + 1);
  }
}

Step interpret(const Offer& offer, const std::optional<std::string>& line) {
  if (!line)
    return refuse(nullptr, kInvalidRequest, fmt::format("a message has at most {} bytes", kLongestMessage));
  if (trim(*line).empty()) return {};
  boost::system::error_code fault;
  const json::value message = json::parse(*line, fault);
  if (fault) return refuse_unparsed(*line, fault);
  if (!message.is_object()) return refuse(nullptr, kInvalidRequest, "a message is one object, not a batch");

  const json::object& members = message.get_object();
  const json::value& id = field(message, "id");
  const json::value& method = field(message, "method");
  const json::value& params = field(message, "params");
  // To answer an answer could start an exchange with no end.
  if (method.is_null() && (members.contains("result") || members.contains("error"))) return {};
  if (field(message, "jsonrpc") != "2.0" || !method.is_string() || (members.contains("id") && !is_id(id)))
    return refuse(is_id(id) ? id : nullptr, kInvalidRequest, "this is not a request of JSON-RPC 2.0");
  if (is_id(id)) return answer(offer, id, method.get_string(), params);
  if (method == "notifications/cancelled") return Cancel{field(params, "requestId")};
  return {};
}

json::object reply_to(const Call& call, json::object result) {
  return reply(call.id, call.is_stateless, std::move(result));
}

json::object text_result(std::initializer_list<std::string_view> blocks) {
  json::object result;
  json::array& content = result["content"].emplace_array();
  for (const std::string_view text : blocks)
    content.push_back(json::object{{"type", "text"}, {"text", to_valid_utf8(text)}});
  return result;
}

// Its text is JSON too, so a guest's output cannot pass for another field.
json::object data_result(json::object data) {
  json::object result = text_result({trim(format_json(data))});
  result["structuredContent"] = std::move(data);
  return result;
}

json::object image_result(std::string_view bytes, std::string_view media_type) {
  json::object result;
  result["content"].emplace_array().push_back(
      json::object{{"type", "image"}, {"data", to_base64(bytes)}, {"mimeType", media_type}});
  return result;
}

json::object error_result(std::string_view message) {
  json::object result = text_result({message});
  result["isError"] = true;
  return result;
}

}  // namespace airlock::cli::mcp
