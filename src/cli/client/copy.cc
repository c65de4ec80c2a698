// cp: which way, and between what.
#include "cli/client/guest_files.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"

namespace airlock::cli {
namespace {

struct Place {
  std::string sandbox;  // Empty for this machine.
  std::string path;
};

// As scp has it: a colon names a sandbox unless a slash comes before it. No path at all is the user's home.
Place parse_place(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon == 0 || colon == std::string::npos || text.find('/') < colon) return {.path = text};
  return {.sandbox = text.substr(0, colon), .path = colon + 1 == text.size() ? "~" : text.substr(colon + 1)};
}

Task<Result<int>> transfer(ApiClient& api, Place from, Place to, std::optional<std::string> user) {
  CO_TRY(const std::string id, co_await find_sandbox(api, from.sandbox + to.sandbox));
  GuestFiles guest{api, id, std::move(user)};
  CO_TRY(co_await (to.sandbox.empty() ? download(guest, from.path, to.path)
                                      : upload(guest, from.path, to.path)));
  co_return 0;
}

// Cancelling a download removes the part that has arrived.
Task<Result<int>> until_interrupted(Clock& clock, Task<Result<int>> task) {
  Interrupts interrupts{co_await boost::asio::this_coro::executor, clock};
  co_return co_await first_of(std::move(task), interrupts.wait());
}

}  // namespace

Result<int> copy(const DataDirFlag& data_dir, const CopyOptions& options) {
  const Place from = parse_place(options.from);
  const Place to = parse_place(options.to);
  if (from.sandbox.empty() == to.sandbox.empty() || from.path.empty() || to.path.empty()) {
    return fail(Code::kInvalid, "cp takes one SANDBOX:PATH and one local path (as ./a:b if it has a colon)");
  }
  return with_api(data_dir, [&](ApiClient& api) {
    return until_interrupted(api.clock(), transfer(api, from, to, options.user));
  });
}

}  // namespace airlock::cli
