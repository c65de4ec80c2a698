#include "model/egress/suggest.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/compile.h"
#include "model/egress/decide.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

// Past these, a list is harder to read than it is worth, and the rule does without it.
constexpr size_t kMostRepositories = 8;
constexpr size_t kMostPrefixes = 8;
constexpr size_t kDeepestPrefix = 2;
constexpr size_t kLongestSegment = 64;

// A line of the log, as the question that it answered.
struct Attempt {
  Query query;
  bool is_unreadable = false;  // A request whose method or path the log has not kept whole.
};

bool is_beyond_policy(const Decision& decision) {
  return decision.rule.starts_with("platform:") || decision.rule.starts_with("gateway:") ||
         decision.rule.starts_with("ceiling:");
}

std::optional<Request> request_of(const Decision& decision) {
  const auto method = parse_method(decision.method);
  auto path = RequestPath::parse(decision.path);
  if (!method || *method != decision.method || !path) return std::nullopt;
  const bool is_websocket = *method == kWebSocketMethod;
  return Request{
      .method = is_websocket ? "GET" : *method, .path = *std::move(path), .is_websocket = is_websocket};
}

std::optional<Attempt> connection_of(const Decision& decision) {
  using enum Decision::Kind;
  if (decision.kind == kDns || decision.kind == kDropped || decision.port == 0) return std::nullopt;
  Query query{.name = Hostname::parse(decision.host),
              .address = Address::parse(decision.host),
              .port = decision.port};
  if (query.address) {
    query.route = Route::kByAddress;
    query.traffic = decision.kind == kUdp ? Traffic::kDatagram : Traffic::kStream;
    return Attempt{.query = std::move(query)};
  }
  if (!query.name || decision.kind == kUdp) return std::nullopt;
  query.traffic = decision.kind == kTcp ? Traffic::kStream : Traffic::kWeb;
  if (decision.kind == kHttp) query.request = request_of(decision);
  const bool is_unreadable = decision.kind == kHttp && !query.request;
  return Attempt{.query = std::move(query), .is_unreadable = is_unreadable};
}

// A sandbox without a policy gets no further than its lookups, so those count where there is nothing better.
std::vector<Attempt> attempts_in(std::span<const Decision> log) {
  std::vector<Attempt> attempts;
  std::set<Hostname> looked_up;
  std::set<Hostname> known;
  for (const Decision& decision : log) {
    if (auto name = Hostname::parse(decision.host)) {
      const bool is_lookup = decision.kind == Decision::Kind::kDns;
      const bool is_wanted = decision.outcome == Decision::Outcome::kRefused && !is_beyond_policy(decision);
      if (!is_lookup) {
        known.insert(*std::move(name));
      } else if (is_wanted && !name->text().ends_with(".arpa")) {
        looked_up.insert(*std::move(name));
      }
    }
    if (is_beyond_policy(decision)) continue;
    if (auto attempt = connection_of(decision)) attempts.push_back(*std::move(attempt));
  }
  for (const Hostname& name : looked_up) {
    if (!known.contains(name)) attempts.push_back({.query = {.traffic = Traffic::kLookup, .name = name}});
  }
  return attempts;
}

// Takes out of `attempts`, and returns, those that `allowances` let through.
std::vector<Attempt> take_allowed(std::vector<Attempt>& attempts, const std::vector<Allowance>& allowances) {
  const Grant grant{.policy = compile({.allow = allowances})};
  std::vector<Attempt> taken;
  std::erase_if(attempts, [&](const Attempt& attempt) {
    if (attempt.is_unreadable || !decide({}, grant, attempt.query)) return false;
    taken.push_back(attempt);
    return true;
  });
  return taken;
}

// The repository that a request to GitHub would be for, if it is for one.
std::optional<std::string> repository_of(const Query& query) {
  if (!query.request) return std::nullopt;
  const std::string& host = query.name->text();
  if (host != "raw.githubusercontent.com" && !host.ends_with("github.com")) return std::nullopt;
  const auto segments = split(query.request->path.text(), '/');
  const size_t owner = host == "api.github.com" ? 2 : 1;
  if (segments.size() < owner + 2) return std::nullopt;
  auto repository = parse_repository(fmt::format("{}/{}", segments[owner], segments[owner + 1]));
  return repository ? std::optional{*std::move(repository)} : std::nullopt;
}

// Nothing unless a few repositories are all that `attempts` need.
std::vector<Allowance> by_repository(std::vector<Attempt> attempts) {
  std::set<std::string> repositories;
  for (const Attempt& attempt : attempts) {
    if (auto repository = repository_of(attempt.query)) repositories.insert(*std::move(repository));
  }
  if (repositories.size() > kMostRepositories) return {};
  std::vector<Allowance> presets;
  presets.reserve(repositories.size());
  for (const std::string& each : repositories) {
    presets.emplace_back(Preset{.name = Preset::Name::kGithub, .repository = each});
  }
  take_allowed(attempts, presets);
  if (!attempts.empty()) presets.clear();
  return presets;
}

std::vector<Allowance> take_presets(std::vector<Attempt>& attempts) {
  std::vector<Allowance> presets;
  for (size_t i = 0; i < kPresetNames.size(); ++i) {
    const Preset preset{.name = static_cast<Preset::Name>(i)};
    std::vector<Attempt> taken = take_allowed(attempts, {preset});
    if (taken.empty()) continue;
    std::vector<Allowance> held;
    if (preset.name == Preset::Name::kGithub) held = by_repository(std::move(taken));
    if (held.empty()) held.emplace_back(preset);
    presets.insert(presets.end(), held.begin(), held.end());
  }
  return presets;
}

// The first segments of `path`, as far as they are plain enough to be put before a person.
std::vector<std::string_view> leading_segments(const RequestPath& path) {
  const auto is_plain = [](char c) { return is_word(c) || std::string_view{"-.~@"}.contains(c); };
  std::vector<std::string_view> segments;
  for (const std::string_view segment : split(std::string_view{path.text()}.substr(1), '/')) {
    if (segments.size() == kDeepestPrefix || segment.empty() || segment.size() > kLongestSegment ||
        !std::ranges::all_of(segment, is_plain)) {
      break;
    }
    segments.push_back(segment);
  }
  return segments;
}

// One for each first segment, as deep as its paths agree.
std::vector<std::string> prefixes_of(const std::vector<const Request*>& requests) {
  std::map<std::string_view, std::vector<std::string_view>> common;
  for (const Request* request : requests) {
    const auto segments = leading_segments(request->path);
    if (segments.empty() || !request->path.is_surely_under("/*")) return {};
    auto& shared = common.try_emplace(segments.front(), segments).first->second;
    shared.erase(std::ranges::mismatch(shared, segments).in1, shared.end());
  }
  if (common.size() > kMostPrefixes) return {};
  std::vector<std::string> prefixes;
  for (const auto& [first, segments] : common) {
    std::string& prefix = prefixes.emplace_back();
    for (const std::string_view segment : segments) prefix.append("/").append(segment);
  }
  return prefixes;
}

// For attempts of one kind at one host.
void add_rules(std::vector<Allowance>& rules, const std::vector<Query>& queries) {
  const Query& first = queries.front();
  Destination rule{.target = first.name ? Target{*first.name} : Target{Range{.first = *first.address}}};
  if (first.traffic == Traffic::kLookup) {
    rules.emplace_back(std::move(rule));
    return;
  }
  if (first.traffic != Traffic::kWeb) {
    rule.protocol = first.traffic == Traffic::kStream ? Protocol::kTcp : Protocol::kUdp;
  }

  std::set<uint16_t> ports;
  std::set<std::string> methods;
  std::vector<const Request*> requests;
  for (const Query& query : queries) {
    ports.insert(query.port);
    if (!query.request) continue;
    requests.push_back(&*query.request);
    methods.insert(query.request->is_websocket ? std::string{kWebSocketMethod} : query.request->method);
  }
  if (requests.size() == queries.size()) {
    if (methods.size() <= kMostMethods) rule.methods.assign(methods.begin(), methods.end());
    rule.path_prefixes = prefixes_of(requests);
  }
  for (const uint16_t port : ports) {
    rule.ports.push_back(port);
    if (rule.ports.size() < kMostPorts && port != *ports.rbegin()) continue;
    rules.emplace_back(rule);
    rule.ports.clear();
  }
}

}  // namespace

Document suggest(std::span<const Decision> log) {
  std::vector<Attempt> attempts = attempts_in(log);
  Document document{.allow = take_presets(attempts)};

  // Mere lookups sort last, and so are the first to go if there is too much.
  std::map<std::tuple<bool, std::string, Traffic>, std::vector<Query>> groups;
  for (Attempt& attempt : attempts) {
    Query& query = attempt.query;
    std::string host = query.name ? query.name->text() : query.address->text();
    groups[{query.traffic == Traffic::kLookup, std::move(host), query.traffic}].push_back(std::move(query));
  }
  for (const auto& [key, queries] : groups) add_rules(document.allow, queries);

  auto& rules = document.allow;
  const auto keep = [&](size_t count) {
    rules.erase(rules.begin() + static_cast<ptrdiff_t>(count), rules.end());
  };
  keep(std::min(rules.size(), kMostRules));
  while (!check_document(document)) keep(rules.size() * 9 / 10);
  return document;
}

}  // namespace airlock::egress
