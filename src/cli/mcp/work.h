// What an agent does inside a sandbox. Each gives a tool's result, of a bounded size.
#pragma once

#include "cli/mcp/estate.h"

namespace airlock::cli::mcp {

inline constexpr int64_t kReadBytes = 48 * kKiB;

// Set once the client no longer wants a call's result.
class Withdrawal {
 public:
  void set();
  bool is_set() const { return is_set_; }
  Task<> wait();

 private:
  bool is_set_ = false;
  Notifier changed_;
};

struct ShellCommand {
  std::string text;
  std::optional<std::string> directory;
  std::chrono::seconds limit{};
};

// A command that is withdrawn is killed.
Task<Result<json::object>> run_command(ApiClient& api, Estate::Held sandbox, ShellCommand command,
                                       Withdrawal& withdrawal);

Task<Result<json::object>> read_guest_file(ApiClient& api, std::string sandbox_id, std::string path,
                                           int64_t offset);
Task<Result<json::object>> write_guest_file(ApiClient& api, std::string sandbox_id, std::string path,
                                            std::string content);
Task<Result<json::object>> list_guest_files(ApiClient& api, std::string sandbox_id, std::string path);

}  // namespace airlock::cli::mcp
