// Work in a copy of this process, which may give up root, and after which this one can always clean up.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"

namespace airlock::cli::maintenance {

// The copy ends with this process, or when this is dropped.
class Apart {
 public:
  using Work = std::function<Result<std::string>()>;

  // This process must have one thread. The copy has standard error and `kept`, and no other descriptor.
  static Result<Apart> start(std::vector<int> kept, const Work& work);

  Apart(Apart&&) = default;
  Apart& operator=(Apart&&) = delete;
  ~Apart();

  // What `work` gave. A signal that would end this process ends the copy instead, and is an error.
  Result<std::string> wait();

 private:
  Apart(pid_t pid, Fd answer) : pid_{pid}, answer_{std::move(answer)} {}

  pid_t pid_;
  Fd answer_;  // Closed once the copy has been waited for.
};

Result<std::string> run_apart(std::vector<int> kept, const Apart::Work& work);

// For the copy: becomes the server's user, and gives the path by which that reaches the data directory's
// state/.
Result<Path> enter_state(const Path& data_dir);

// Likewise, with `root` for its whole file system.
Result<> enter_alone(const Path& root);

}  // namespace airlock::cli::maintenance
