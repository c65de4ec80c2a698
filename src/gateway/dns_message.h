// The little of DNS's format (RFC 1035) that it takes to read a question and to answer it.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/netlink.h"
#include "model/egress/hostname.h"

namespace airlock::gateway::dns {

inline constexpr uint16_t kPort = 53;
inline constexpr size_t kLongestDatagram = 512;

enum class Type : uint16_t {
  kA = 1,
  kNs = 2,
  kCname = 5,
  kSoa = 6,
  kMx = 15,
  kTxt = 16,
  kAaaa = 28,
  kSrv = 33
};
inline constexpr std::array kAddressTypes{Type::kA, Type::kAaaa};

enum class Status : uint8_t { kOk = 0, kServerFailure = 2, kNoSuchName = 3, kRefused = 5 };

// The head of a query or of a reply.
struct Message {
  uint16_t id = 0;
  bool is_reply = false;
  bool is_truncated = false;
  Status status = Status::kOk;
  std::optional<egress::Hostname> name;  // Nothing if its labels make no host name.
  Type type = Type::kA;
  std::string question;  // As it was sent, with its letter case.
};

// Nothing unless it is a standard query, or the reply to one, with one question of the Internet class.
std::optional<Message> parse(std::string_view bytes);

std::string make_query(uint16_t id, const egress::Hostname& name, Type type);
std::string make_reply(const Message& query, Status status, std::span<const Ipv4> addresses = {});

// Tells the client to ask again over TCP.
std::string make_truncated_reply(const Message& query);

// `reply` answers a question that is equal to the query's, but for its id and letter case.
std::string readdress(std::string reply, const Message& query);

}  // namespace airlock::gateway::dns
