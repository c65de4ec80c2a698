#include "gateway/socks.h"

#include <array>

#include "gateway/reader.h"

namespace airlock::gateway {
namespace {

constexpr char kVersion = 5;
constexpr char kPasswordVersion = 1;
constexpr char kConnect = 1;
enum Method : char { kAnonymous = 0, kByPassword = 2 };
enum AddressType : char { kIpv4 = 1, kName = 3, kIpv6 = 4 };

// By their codes, from 1.
constexpr auto kRefusals = std::to_array<std::string_view>(
    {"general failure", "not allowed by its rules", "network unreachable", "host unreachable",
     "connection refused", "TTL expired", "command not supported", "address type not supported"});

Failure not_socks() { return fail(Code::kUnavailable, "it does not speak SOCKS5"); }

Task<Result<>> hear_more(Channel& channel) {
  CO_TRY(const bool more, co_await channel.fill());
  if (!more) co_return fail(Code::kUnavailable, "it hung up");
  co_return Result<>{};
}

// For the steps that are answered with two bytes.
Task<Result<std::array<char, 2>>> ask(Channel& channel, std::string message) {
  channel.queue(message);
  CO_TRY(co_await channel.flush());
  std::array<char, 2> answer{};
  while (channel.input().size() < answer.size()) CO_TRY(co_await hear_more(channel));
  channel.consume(channel.input().copy(answer.data(), answer.size()));
  co_return answer;
}

Task<Result<>> log_in(Channel& channel, const egress::Socks& socks) {
  std::string methods{kAnonymous};
  if (!socks.username.empty()) methods.push_back(kByPassword);
  CO_TRY(const auto choice,
         co_await ask(channel, std::string{kVersion, static_cast<char>(methods.size())} + methods));
  if (choice[0] != kVersion) co_return not_socks();
  if (!methods.contains(choice[1])) co_return fail(Code::kUnavailable, "it wants other credentials");
  if (choice[1] == kAnonymous) co_return Result<>{};

  std::string credentials{kPasswordVersion};
  for (const std::string* text : {&socks.username, &socks.password}) {
    append_number(credentials, text->size(), 1);
    credentials += *text;
  }
  CO_TRY(const auto verdict, co_await ask(channel, std::move(credentials)));
  if (verdict[1] != 0) co_return fail(Code::kUnavailable, "it did not accept the username and password");
  co_return Result<>{};
}

}  // namespace

Result<std::optional<size_t>> read_socks_reply(std::string_view bytes) {
  Reader reader{bytes};
  const uint32_t version = reader.number(1);
  const uint32_t code = reader.number(1);
  if (!reader.ok()) return std::nullopt;
  if (version != kVersion || code > kRefusals.size()) return not_socks();
  if (code != 0) return fail(Code::kUnavailable, "it answered \"{}\"", kRefusals.at(code - 1));
  reader.bytes(1);
  const uint32_t type = reader.number(1);
  if (reader.ok() && type != kIpv4 && type != kName && type != kIpv6) return not_socks();
  reader.bytes(type == kName ? reader.number(1) : type == kIpv4 ? 4 : 16);
  reader.bytes(2);
  return reader.ok() ? std::optional{bytes.size() - reader.rest().size()} : std::nullopt;
}

Task<Result<>> open_socks_tunnel(Channel& channel, const egress::Socks& socks, egress::Endpoint to) {
  CO_TRY(co_await log_in(channel, socks));
  const bool is_v4 = to.address.v4().has_value();
  std::string request{kVersion, kConnect, 0, is_v4 ? kIpv4 : kIpv6};
  request.append(to.address.bytes.end() - (is_v4 ? 4 : 16), to.address.bytes.end());
  append_number(request, to.port, 2);
  channel.queue(request);
  CO_TRY(co_await channel.flush());
  while (true) {
    CO_TRY(const auto size, read_socks_reply(channel.input()));
    if (size) {
      channel.consume(*size);
      co_return Result<>{};
    }
    CO_TRY(co_await hear_more(channel));
  }
}

}  // namespace airlock::gateway
