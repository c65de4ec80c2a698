#include "model/port.h"

#include "model/checks.h"

namespace airlock {
namespace {

constexpr std::array<std::string_view, 2> kProtocolNames{"http", "tcp"};

Error::Detail not_open() { return {"reason", "port_not_open"}; }

}  // namespace

std::string_view name_of(PortProtocol protocol) { return kProtocolNames.at(static_cast<size_t>(protocol)); }

std::optional<PortProtocol> parse_port_protocol(std::string_view name) {
  return parse_enum<PortProtocol>(kProtocolNames, name);
}

Result<> validate(const PortSpec& spec) {
  TRY(check_range("port", spec.port, 1, UINT16_MAX));
  if (spec.port == kEnvdPort) {
    return invalid_field("port", fmt::format("{} is the server's own, for commands and files", spec.port));
  }
  if (spec.port == kInterpreterPort && spec.protocol == PortProtocol::kTcp) {
    return invalid_field("port", fmt::format("{} is the code interpreter's, and takes only http", spec.port));
  }
  return {};
}

Failure port_not_open(uint16_t port, std::string_view remark) {
  Failure failure = fail(Code::kUnavailable, "nothing in the sandbox listens on port {}{}", port, remark);
  failure.error().details = {not_open()};
  return failure;
}

bool is_port_not_open(const Error& error) { return !error.details.empty() && error.details[0] == not_open(); }

}  // namespace airlock
