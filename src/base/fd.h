// An owned file descriptor, and blocking I/O on it.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace airlock {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int raw) : raw_{raw} {}
  Fd(Fd&& other) noexcept : raw_{other.release()} {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return raw_; }
  explicit operator bool() const { return raw_ >= 0; }
  int release() { return std::exchange(raw_, -1); }
  void reset(int raw = -1);

 private:
  int raw_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Every descriptor made here is closed on exec.
Result<Pipe> make_pipe();
Result<std::pair<Fd, Fd>> make_socket_pair(int type);
Result<Fd> duplicate(int fd);

// Returns 0 at the end of the input.
Result<size_t> read_some(const Fd& fd, std::span<char> buffer);
Result<> write_all(const Fd& fd, std::string_view data);

}  // namespace airlock
