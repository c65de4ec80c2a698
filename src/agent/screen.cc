#include "agent/screen.h"

#include <google/protobuf/io/coded_stream.h>

#include <optional>

#include "agent/connection.h"
#include "wire/limits.h"

namespace airlock::agent {
namespace {

using wire::Reply;
using wire::Request;

// With room for the fields that do not repeat.
constexpr size_t kMaxProcessFields = wire::kMaxArguments + wire::kMaxVariables + 64;

struct Field {
  uint32_t number = 0;
  std::string_view content;  // Empty for a varint.
};

// Takes the first field off `bytes`. The protocol has only varints and fields with a length.
std::optional<Field> take_field(std::string_view& bytes) {
  constexpr uint32_t kVarint = 0;
  constexpr uint32_t kWithLength = 2;
  google::protobuf::io::CodedInputStream input{reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size())};
  const uint32_t tag = input.ReadTag();
  const uint32_t type = tag % 8;
  uint64_t value = 0;
  if (tag == 0 || (type != kVarint && type != kWithLength) || !input.ReadVarint64(&value))
    return std::nullopt;
  bytes.remove_prefix(input.CurrentPosition());
  const uint64_t length = type == kWithLength ? value : 0;
  if (length > bytes.size()) return std::nullopt;
  const Field field{.number = tag / 8, .content = bytes.substr(0, length)};
  bytes.remove_prefix(length);
  return field;
}

// Counts the fields of `message` against `allowance`, and those of its field 1 too, for `depth` more levels.
Result<> count_fields(std::string_view message, int depth, size_t& allowance) {
  static_assert(wire::Attached::kProcessFieldNumber == 1 && wire::Process::kCommandFieldNumber == 1);
  while (!message.empty()) {
    if (allowance-- == 0) return nonsense("a process with too many fields");
    const auto field = take_field(message);
    if (!field) return nonsense("a malformed reply");
    if (field->number == 1 && depth > 0) TRY(count_fields(field->content, depth - 1, allowance));
  }
  return {};
}

bool can_answer(uint32_t kind, Request::CallCase call) {
  switch (kind) {
    case Reply::kRefusal:
    case Reply::kDone:
      return true;
    case Reply::kHello:
      return call == Request::kHello;
    case Reply::kUsage:
      return call == Request::kUsage;
    case Reply::kProcess:
      return call == Request::kGetProcess || call == Request::kListProcesses;
    case Reply::kAttached:
    case Reply::kOutput:
    case Reply::kGap:
    case Reply::kExit:
      return call == Request::kStart || call == Request::kAttach;
    case Reply::kFile:
      return call == Request::kStat || call == Request::kListFiles || call == Request::kMakeDirectory ||
             call == Request::kMove || call == Request::kCommitWrite || call == Request::kWatch;
    case Reply::kReading:
      return call == Request::kReadFile;
    case Reply::kFileEvent:
      return call == Request::kWatch;
    default:
      return false;
  }
}

size_t size_limit(uint32_t kind) {
  switch (kind) {
    case Reply::kProcess:
    case Reply::kAttached:
      return wire::kMaxFrameSize;
    case Reply::kOutput:
      return wire::kMaxOutputSize + kKiB;
    case Reply::kFile:
    case Reply::kReading:
      return 32 * kKiB;
    default:
      return 8 * kKiB;
  }
}

}  // namespace

Result<> screen_reply(std::string_view body, Request::CallCase call) {
  const auto member = take_field(body);
  if (!member || !body.empty()) return nonsense("a malformed reply");
  const auto [kind, content] = *member;
  if (!can_answer(kind, call)) return nonsense("a reply of the wrong kind");
  if (content.size() > size_limit(kind)) return nonsense("a reply that is too large for its kind");
  if (kind != Reply::kProcess && kind != Reply::kAttached) return {};
  size_t allowance = kMaxProcessFields;
  return count_fields(content, kind == Reply::kAttached ? 2 : 1, allowance);
}

}  // namespace airlock::agent
