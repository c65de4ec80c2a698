// Who may reach a sandbox's ports without an API key.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

namespace airlock {

// From the narrowest to the widest. A private port needs the sandbox's traffic token.
enum class Visibility { kClosed, kPrivate, kPublic };

// The spellings in the API and in stored data: "closed", "private", "public".
std::string_view name_of(Visibility visibility);
std::optional<Visibility> parse_visibility(std::string_view name);

// Of each kind, for one sandbox.
inline constexpr size_t kMostPorts = 256;

struct Exposure {
  Visibility visibility = Visibility::kClosed;
  std::string protocol;  // As its owner declared it.
  Time created_at;
  Time updated_at;

  bool operator==(const Exposure&) const = default;
};

struct PortChange {
  uint16_t port = 0;
  Visibility visibility = Visibility::kClosed;
  std::string protocol;
};

struct Ingress {
  Visibility visibility_of(uint16_t port) const;

  // kConflict if that would list more than kMostPorts.
  Result<Ingress> with(const PortChange& change, Time now) const;

  // What a fork's child gets: the ports that were narrowed stay so, and none is opened for it.
  Ingress inherited() const;

  bool operator==(const Ingress&) const = default;

  Visibility otherwise = Visibility::kClosed;  // Of the ports that are not listed.
  std::map<uint16_t, Exposure> ports;
  std::string
      masked_host;  // The Host that services see, with "${PORT}" for the port. Empty for the true one.
  std::set<uint16_t> tls_ports;  // Whose services speak TLS.
};

}  // namespace airlock
