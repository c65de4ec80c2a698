#include "vmm/console.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::vmm {

Task<> Console::drain(Stream& stream, Clock& clock) {
  constexpr Duration kRest = 20ms;
  std::string buffer(kKeptBytes, '\0');
  while (const size_t count = (co_await stream.read_some(buffer)).value_or(0)) {
    tail_.append(buffer, 0, count);
    changed_.notify_all();
    if (tail_.size() < kKeptBytes) continue;
    tail_.erase(0, tail_.size() - kKeptBytes);
    co_await clock.sleep(kRest);
  }
  ended_ = true;
  changed_.notify_all();
}

std::string Console::last_lines() const {
  auto lines = split(tail_, '\n');
  std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
  std::string text;
  for (const std::string_view line : std::span{lines}.last(std::min(lines.size(), kKeptLines))) {
    if (!text.empty()) text += '\n';
    text += printable(trim(line));
  }
  return text;
}

Task<> Console::wait_for(std::string text) {
  while (!tail_.contains(text)) co_await changed_.wait();
}

Task<> Console::wait_for_end() {
  while (!ended_) co_await changed_.wait();
}

}  // namespace airlock::vmm
