// A client of QEMU's machine protocol: JSON objects, one to a line.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/stream.h"
#include "base/units.h"

namespace airlock::vmm {

struct QmpMessage {
  enum class Kind { kOther, kReturn, kError, kEvent };

  static Result<QmpMessage> parse(std::string_view line);

  Kind kind = Kind::kOther;
  std::string text;  // An error's description, or an event's name.
  std::string id;    // That of the command which this answers, if it had one.
};

class Qmp {
 public:
  static constexpr size_t kLongestLine = 64 * kKiB;
  static constexpr size_t kMostBetweenCommands =
      4 * kMiB;  // Bounds the time that QEMU can take from the loop.

  // Commands carry `id`, a word of our own, so that a late reply to an earlier server is not taken for ours.
  Qmp(std::unique_ptr<Stream> stream, std::string id) : stream_{std::move(stream)}, id_{std::move(id)} {}

  // Takes in replies until the next event, and gives its name. Some task must be waiting here for execute()
  // to finish. After a failure, everything fails.
  Task<Result<std::string>> next_event();

  // `arguments` is one JSON object. One call at a time.
  Task<Result<>> execute(std::string_view command, std::string arguments = "{}");

 private:
  Task<Result<QmpMessage>> read_message();

  std::unique_ptr<Stream> stream_;
  std::string id_;
  std::string unread_;
  size_t since_command_ = 0;
  size_t unanswered_ = 0;
  Result<> last_reply_;
  std::optional<Error> broken_;
  Notifier changed_;
};

}  // namespace airlock::vmm
