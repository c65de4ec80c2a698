#include "gateway/opening.h"

#include <algorithm>

#include "gateway/reader.h"
#include "model/checks.h"

namespace airlock::gateway {
namespace {

using Kind = Opening::Kind;

constexpr std::string_view kHandshakeRecord = "\x16\x03";
constexpr uint32_t kClientHello = 1;
constexpr uint32_t kServerNameExtension = 0;
constexpr uint32_t kProtocolsExtension = 16;
constexpr size_t kLongestMethod = 32;

std::optional<egress::Hostname> read_server_name(std::string_view extension) {
  Reader outer{extension};
  Reader list{outer.counted(2)};
  const bool is_host_name = list.number(1) == 0;
  const std::string_view name = list.counted(2);
  if (!is_host_name || !list.rest().empty() || !outer.rest().empty()) return std::nullopt;
  return egress::Hostname::parse(name);
}

// RFC 8446, section 4.1.2.
Opening read_hello(std::string_view body) {
  Reader hello{body};
  hello.bytes(2 + 32);  // The version, and the random bytes.
  hello.counted(1);     // The session.
  hello.counted(2);     // The cipher suites.
  hello.counted(1);     // The compression methods.
  Reader extensions{hello.counted(2)};

  Opening opening{.kind = Kind::kTls};
  int names = 0;
  while (!extensions.rest().empty()) {
    const uint32_t type = extensions.number(2);
    const std::string_view data = extensions.counted(2);
    if (type == kServerNameExtension) {
      ++names;
      opening.server_name = read_server_name(data);
    } else if (type == kProtocolsExtension) {
      for (Reader protocols{Reader{data}.counted(2)}; !protocols.rest().empty();) {
        const std::string_view protocol = protocols.counted(1);
        opening.offers_http1 = opening.offers_http1 || protocol == "http/1.1";
        opening.offers_http2 = opening.offers_http2 || protocol == "h2";
      }
    }
  }
  return extensions.ok() && hello.rest().empty() && names <= 1 ? opening : Opening{.kind = Kind::kTls};
}

// A hello may be cut into any number of records.
std::optional<Opening> read_tls(std::string_view bytes) {
  std::string message;
  for (Reader records{bytes};;) {
    const std::string_view header = records.bytes(3);
    const std::string_view fragment = records.counted(2);
    if (!records.ok()) return std::nullopt;
    if (!header.starts_with(kHandshakeRecord)) return Opening{.kind = Kind::kTls};
    message += fragment;
    Reader handshake{message};
    const uint32_t type = handshake.number(1);
    const std::string_view body = handshake.counted(3);
    if (handshake.ok()) return type == kClientHello ? read_hello(body) : Opening{.kind = Kind::kTls};
  }
}

// Takes for HTTP whatever a lenient server would. The strict parser then refuses what is not.
std::optional<Opening> read_request_line(std::string_view bytes) {
  const auto fits_a_method = [](char c) { return is_word(c) || c == '-'; };
  const size_t method = static_cast<size_t>(std::ranges::find_if_not(bytes, fits_a_method) - bytes.begin());
  if (method > kLongestMethod) return Opening{};
  if (method == bytes.size()) return std::nullopt;
  if (method == 0 || bytes[method] != ' ') return Opening{};
  const auto end = std::ranges::find_if(bytes, [](char c) { return is_control(c) && c != '\t'; });
  if (end == bytes.end()) return std::nullopt;
  const std::string_view line{bytes.begin(), end};
  if (line == "PRI * HTTP/2.0") return Opening{.kind = Kind::kHttp2};
  return Opening{.kind = line.contains(" HTTP/") ? Kind::kHttp1 : Kind::kOther};
}

}  // namespace

std::optional<Opening> read_opening(std::string_view bytes) {
  bytes = bytes.substr(0, kLongestOpening);
  if (bytes.size() < kHandshakeRecord.size() && kHandshakeRecord.starts_with(bytes)) return std::nullopt;
  const bool is_tls = bytes.starts_with(kHandshakeRecord);
  auto opening = is_tls ? read_tls(bytes) : read_request_line(bytes);
  if (opening || bytes.size() < kLongestOpening) return opening;
  return Opening{.kind = is_tls ? Kind::kTls : Kind::kHttp1};
}

}  // namespace airlock::gateway
