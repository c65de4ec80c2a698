// A TCP port of a guest, as a client outside it names one.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/result.h"

namespace airlock {

enum class PortProtocol { kHttp, kTcp };

// "http" and "tcp", in the API and in stored data.
std::string_view name_of(PortProtocol protocol);
std::optional<PortProtocol> parse_port_protocol(std::string_view name);

struct PortSpec {
  uint16_t port = 0;
  PortProtocol protocol = PortProtocol::kHttp;

  bool operator==(const PortSpec&) const = default;
};

// The server answers for this port itself, with E2B's commands and files, so no guest's is reached.
inline constexpr uint16_t kEnvdPort = 49983;

// What listens here runs any code that it is sent, so each request for it has to be read.
inline constexpr uint16_t kInterpreterPort = 49999;

// An error names the field `port`.
Result<> validate(const PortSpec& spec);

// The detail `reason` of an error after which a port's service may have acted on a request.
inline constexpr std::string_view kNoProperReply = "no_proper_reply";

// kUnavailable, with the detail `reason` (port_not_open). `remark` follows the message.
Failure port_not_open(uint16_t port, std::string_view remark = "");
bool is_port_not_open(const Error& error);

}  // namespace airlock
