#include "api/e2b/journal.h"

#include "base/text.h"

namespace airlock::api::e2b {

void Journal::note(SandboxId sandbox, log::Level level, std::string_view logger, std::string_view message) {
  if (lines_.size() > sweep_at_) {
    std::erase_if(lines_, [&](const auto& entry) { return !access_.find(entry.first); });
    sweep_at_ = 2 * lines_.size();
  }
  auto& lines = lines_[sandbox];
  if (lines.size() == kMostJournalLines) lines.pop_front();
  lines.push_back({clock_.now(), level, logger, printable(message.substr(0, kLongestJournalLine))});
}

std::deque<LogLine> Journal::read(SandboxId sandbox) const {
  const auto found = lines_.find(sandbox);
  return found == lines_.end() ? std::deque<LogLine>{} : found->second;
}

}  // namespace airlock::api::e2b
