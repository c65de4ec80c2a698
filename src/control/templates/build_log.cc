#include "control/templates/build_log.h"

#include <algorithm>
#include <iterator>

namespace airlock::control {
namespace {

size_t size_of(const BuildLine& line) { return line.step.size() + line.text.size(); }

BuildLine warning_at(const BuildLine& line, std::string text) {
  return {.time = line.time, .level = BuildLine::Level::kWarning, .step = line.step, .text = std::move(text)};
}

}  // namespace

void BuildLog::add(BuildLine line) {
  std::erase(line.text, '\0');  // The database could not hold it.
  if (!is_full_) {
    head_bytes_ += size_of(line);
    is_full_ = lines_.size() == kHead.lines || head_bytes_ > kHead.bytes;
    if (!is_full_) return lines_.push_back(std::move(line));
    lines_.push_back(
        warning_at(line, "The log is full. The build goes on, and its last lines follow when it ends."));
  }
  tail_bytes_ += size_of(line);
  tail_.push_back(std::move(line));
  while (tail_.size() > 1 && (tail_.size() > kTail.lines || tail_bytes_ > kTail.bytes)) {
    tail_bytes_ -= size_of(tail_.front());
    tail_.pop_front();
    ++dropped_;
  }
}

void BuildLog::close() {
  if (dropped_ > 0)
    lines_.push_back(warning_at(tail_.front(), fmt::format("Lines left out here: {}", dropped_)));
  std::ranges::move(tail_, std::back_inserter(lines_));
  tail_.clear();
}

}  // namespace airlock::control
