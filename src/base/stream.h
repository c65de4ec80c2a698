// Byte streams on the event loop.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/fd.h"
#include "base/task.h"

namespace airlock {

// One read and one write may be under way at the same time. Dropping a stream closes it. No call has a
// deadline of its own: use with_deadline.
class Stream {
 public:
  virtual ~Stream() = default;

  // Gives 0 at the end of the stream.
  virtual Task<Result<size_t>> read_some(std::span<char> buffer) = 0;
  virtual Task<Result<>> write(std::string_view data) = 0;
};

// A stream over a connected socket, a pipe or a terminal. The descriptor becomes non-blocking. The program
// must ignore SIGPIPE.
std::unique_ptr<Stream> make_stream(const Executor& executor, Fd fd);

// Waits for a descriptor that the caller goes on owning, and whose flags end as they were: a pidfd, an
// inotify instance, a socket that is connecting.
Task<Result<>> wait_readable(const Fd& fd);
Task<Result<>> wait_writable(const Fd& fd);

// Works in a process that is out of descriptors, but for one task at a time, and `fd` must outlive the wait.
Task<Result<>> wait_readable_alone(const Fd& fd);

}  // namespace airlock
