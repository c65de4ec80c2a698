// What has happened in each sandbox that nothing else records, for its logs. Kept in memory only.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "base/clock.h"
#include "base/log.h"
#include "session/access.h"

namespace airlock::api::e2b {

inline constexpr size_t kMostJournalLines = 500;  // For one sandbox; the oldest go.
inline constexpr size_t kLongestJournalLine = 256;

struct LogLine {
  Time time;
  log::Level level = log::Level::kInfo;
  std::string_view logger;  // A constant: "process", "sandbox" or "network".
  std::string message;
};

class Journal {
 public:
  Journal(const session::Access& access, Clock& clock) : access_{access}, clock_{clock} {}

  // `message` may be anybody's bytes: it is cut short and made printable. It must hold no credential.
  void note(SandboxId sandbox, log::Level level, std::string_view logger, std::string_view message);

  // Oldest first.
  std::deque<LogLine> read(SandboxId sandbox) const;

 private:
  const session::Access& access_;
  Clock& clock_;
  std::map<SandboxId, std::deque<LogLine>> lines_;
  size_t sweep_at_ = 0;  // The size at which those of deleted sandboxes are next dropped.
};

}  // namespace airlock::api::e2b
