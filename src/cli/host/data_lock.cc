#include "cli/host/data_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "base/clock.h"
#include "cli/data_dir.h"

namespace airlock::cli {

// Polls, because the holder may either let go or begin to serve.
Result<Fd> lock_data_dir(const Path& data_dir, const std::function<void(std::string_view)>& progress) {
  constexpr Duration kInterval = 50ms;
  constexpr Duration kLimit = 1h;
  TRY(Fd lock, open_file(data_dir / "lock", O_RDWR | O_CREAT | O_NOFOLLOW));
  for (Duration waited{}; ::flock(lock.get(), LOCK_EX | LOCK_NB) < 0; waited += kInterval) {
    if (errno != EWOULDBLOCK) return errno_error("lock {}", data_dir.native());
    if (const ServerAddress server = find_server(data_dir); server.running) {
      return fail(Code::kAlreadyExists, "a server at {} is already using {}", server.url, data_dir.native());
    }
    if (waited == 3s)
      progress(fmt::format("Waiting for another airlock to finish with {}", data_dir.native()));
    if (waited >= kLimit) return timed_out("lock " + data_dir.native(), kLimit);
    std::this_thread::sleep_for(kInterval);
  }
  return lock;
}

}  // namespace airlock::cli
