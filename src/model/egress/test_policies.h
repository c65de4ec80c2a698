// What the tests of policies share: short ways to write them and to ask them, and generators of both.
#pragma once

#include <rapidcheck.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/test_support.h"
#include "model/egress/compile.h"
#include "model/egress/decide.h"
#include "model/egress/shorthand.h"

namespace airlock::egress {

using Rules = std::initializer_list<std::string_view>;

inline Hostname host(std::string_view text) { return Hostname::parse(text).value(); }
inline Address address(std::string_view text) { return Address::parse(text).value(); }
inline RequestPath path(std::string_view text) { return RequestPath::parse(text).value(); }

inline Document document_of(Rules allow, Rules deny = {}) {
  Document document;
  for (const std::string_view rule : allow) must(add_allow(document, rule));
  for (const std::string_view rule : deny) must(add_deny(document, rule));
  return document;
}

inline Grant grant_of(Rules allow, Rules deny = {}) { return {.policy = compile(document_of(allow, deny))}; }

inline Query lookup(std::string_view name) { return {.traffic = Traffic::kLookup, .name = host(name)}; }

inline Query connection(std::string_view name, uint16_t port = 443, Traffic traffic = Traffic::kWeb) {
  return {.traffic = traffic, .name = host(name), .port = port};
}

inline Query request(std::string_view method, std::string_view name, std::string_view target = "/",
                     uint16_t port = 443) {
  Query query = connection(name, port);
  const bool is_websocket = method == kWebSocketMethod;
  query.request = {.method = std::string{is_websocket ? "GET" : method},
                   .path = path(target),
                   .is_websocket = is_websocket};
  return query;
}

inline Query dial(std::string_view to, uint16_t port = 443, Traffic traffic = Traffic::kStream) {
  return {.traffic = traffic, .route = Route::kByAddress, .address = address(to), .port = port};
}

inline bool passes(const Grant& grant, const Query& query) {
  return static_cast<bool>(decide({}, grant, query));
}

// The rest is for use inside rc::check. There are few of each, so that rules and queries often meet.

template <typename T>
T pick(std::initializer_list<T> choices) {
  return choices.begin()[*rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, choices.size()))];
}

inline std::string any_name() {
  return pick({"a.test", "b.test", "x.a.test", "y.x.a.test", "github.com", "pypi.org"});
}
inline std::string any_address() {
  return pick({"203.0.113.7", "203.0.113.200", "192.0.2.1", "2001:db8::1"});
}
inline uint16_t any_port() { return pick<uint16_t>({443, 443, 80, 22}); }

// Made of the pieces that servers disagree about.
inline std::string any_target() {
  std::string target = "/";
  for (int left = pick({0, 1, 2, 3, 5, 8}); left > 0; --left) {
    target += pick({"/", "/", "/", "v1", "v1", "a", "A", ".", "..", "%2e", "%2F", "%5c", "\\", ";x", "%25",
                    "%41", "*", "é"});
  }
  return target;
}

inline std::string any_rule() {
  const std::string name = pick({any_name(), any_name(), std::string{"*.a.test"}, std::string{"*.test"}});
  return pick<std::string>({name, name, fmt::format("{}:{}", name, any_port()), "GET,HEAD " + name,
                            name + "/v1", "POST " + name + ":443/*/a",
                            fmt::format("tcp://{}:{}", name, any_port()), any_address(), "203.0.113.0/25",
                            "udp://2001:db8::/32:443", "tcp://0.0.0.0/0"});
}

// It may be one that check_document refuses.
inline Document any_document() {
  Document document{.allows_by_default = pick({false, false, true}),
                    .intercepts_tls = pick({true, true, true, false})};
  for (int left = pick({0, 1, 3, 6}); left > 0; --left) must(add_allow(document, any_rule()));
  for (int left = pick({0, 0, 1, 2}); left > 0; --left) must(add_deny(document, any_rule()));
  if (pick({true, false, false})) must(add_allow(document, pick({"pypi", "github", "github:Owner/name"})));
  if (pick({true, false, false, false})) {
    document.exemptions.push_back({.target = must(parse_target(pick({any_name(), any_address()}))),
                                   .ports = pick<std::vector<uint16_t>>({{}, {443}, {443, 22}})});
  }
  return document;
}

inline Query any_query() {
  Query resolved = connection(any_name(), any_port());
  resolved.address = address(any_address());
  Query claimed = resolved;
  claimed.route = Route::kByAddress;
  return pick(
      {lookup(any_name()), connection(any_name(), any_port(), pick({Traffic::kWeb, Traffic::kStream})),
       request(pick({"GET", "POST", "WEBSOCKET"}), any_name(), any_target(), any_port()), resolved, claimed,
       dial(any_address(), any_port(), pick({Traffic::kStream, Traffic::kDatagram, Traffic::kWeb}))});
}

// Most random cases say nothing, so a property is tried this many times in each of RapidCheck's runs.
inline constexpr int kTriesInEachRun = 20;

}  // namespace airlock::egress
