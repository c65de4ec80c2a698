// A guest that says what a test tells it to, whatever it is asked.
#pragma once

#include <memory>
#include <string>

#include "base/stream.h"

namespace airlock::agent {

struct Script {
  void say(std::string_view bytes) {
    unread.append(bytes);
    changed.notify_all();
  }

  std::string unread;
  bool hangs_up = true;  // Once all is said. Otherwise it falls silent.
  bool listens = true;
  size_t heard = 0;
  Notifier changed;
};

class ScriptedStream final : public Stream {
 public:
  explicit ScriptedStream(Script& script) : script_{script} {}

  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    while (script_.unread.empty() && !script_.hangs_up) co_await script_.changed.wait();
    const size_t count = script_.unread.copy(buffer.data(), buffer.size());
    script_.unread.erase(0, count);
    co_return count;
  }

  Task<Result<>> write(std::string_view data) override {
    while (!script_.listens) co_await script_.changed.wait();
    script_.heard += data.size();
    co_return Result<>{};
  }

 private:
  Script& script_;
};

}  // namespace airlock::agent
