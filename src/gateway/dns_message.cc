#include "gateway/dns_message.h"

#include "base/text.h"
#include "gateway/reader.h"

namespace airlock::gateway::dns {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestName = 255;
constexpr uint32_t kInternet = 1;

// The bits of the header's second word.
constexpr uint32_t kReply = 0x8000;
constexpr uint32_t kOpcode = 0x7800;
constexpr uint32_t kTruncated = 0x0200;
constexpr uint32_t kWantsRecursion = 0x0100;
constexpr uint32_t kHasRecursion = 0x0080;
constexpr uint32_t kStatus = 0x000F;
constexpr uint32_t kAnswered = kReply | kWantsRecursion | kHasRecursion;

// Short, so that a guest soon follows a change of policy.
constexpr uint32_t kSecondsToLive = 5;

std::string header(uint16_t id, uint32_t flags, size_t answers) {
  std::string bytes;
  for (const size_t word : std::array<size_t, 6>{id, flags, 1, answers, 0, 0}) append_number(bytes, word, 2);
  return bytes;
}

}  // namespace

std::optional<Message> parse(std::string_view bytes) {
  Reader reader{bytes};
  Message message{.id = static_cast<uint16_t>(reader.number(2))};
  const uint32_t flags = reader.number(2);
  if ((flags & kOpcode) != 0 || reader.number(2) != 1) return std::nullopt;
  reader.bytes(6);
  message.is_reply = (flags & kReply) != 0;
  message.is_truncated = (flags & kTruncated) != 0;
  message.status = static_cast<Status>(flags & kStatus);

  std::string name;
  bool has_stray_dot = false;
  for (std::string_view label; !(label = reader.counted(1)).empty();) {
    if (label.size() > kLongestLabel || name.size() + label.size() + 2 > kLongestName) return std::nullopt;
    has_stray_dot = has_stray_dot || label.contains('.');
    name.append(label).push_back('.');
  }
  message.type = static_cast<Type>(reader.number(2));
  if (reader.number(2) != kInternet || !reader.ok()) return std::nullopt;
  if (!has_stray_dot) message.name = egress::Hostname::parse(name);
  message.question = bytes.substr(kHeaderSize, bytes.size() - reader.rest().size() - kHeaderSize);
  return message;
}

std::string make_query(uint16_t id, const egress::Hostname& name, Type type) {
  std::string bytes = header(id, kWantsRecursion, 0);
  for (const std::string_view label : split(name.text(), '.')) {
    append_number(bytes, label.size(), 1);
    bytes += label;
  }
  append_number(bytes, 0, 1);
  append_number(bytes, static_cast<uint16_t>(type), 2);
  append_number(bytes, kInternet, 2);
  return bytes;
}

std::string make_reply(const Message& query, Status status, std::span<const Ipv4> addresses) {
  constexpr uint32_t kPointerToQuestion = 0xC000 | kHeaderSize;
  std::string bytes = header(query.id, kAnswered | static_cast<uint32_t>(status), addresses.size());
  bytes += query.question;
  for (const Ipv4& address : addresses) {
    append_number(bytes, kPointerToQuestion, 2);
    append_number(bytes, static_cast<uint16_t>(Type::kA), 2);
    append_number(bytes, kInternet, 2);
    append_number(bytes, kSecondsToLive, 4);
    append_number(bytes, address.size(), 2);
    bytes.append(address.begin(), address.end());
  }
  return bytes;
}

std::string make_truncated_reply(const Message& query) {
  return header(query.id, kAnswered | kTruncated, 0) + query.question;
}

std::string readdress(std::string reply, const Message& query) {
  reply.replace(0, 2, header(query.id, 0, 0), 0, 2);
  reply.replace(kHeaderSize, query.question.size(), query.question);
  return reply;
}

}  // namespace airlock::gateway::dns
