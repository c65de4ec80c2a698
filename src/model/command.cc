#include "model/command.h"

#include "model/checks.h"
#include "model/time_text.h"

namespace airlock {
namespace {

constexpr size_t kMostArguments = 4096;
constexpr size_t kMostArgumentBytes = 256 * kKiB;
constexpr size_t kMostPathBytes = 4096;

Result<> check_filled(std::string_view field, std::string_view text, size_t most) {
  if (text.empty()) return invalid_field(field, "must not be empty");
  return check_text(field, text, most);
}

Result<> check_argv(const std::vector<std::string>& argv) {
  if (argv.empty() || argv.size() > kMostArguments) {
    return invalid_field("command", fmt::format("must have 1 to {} items", kMostArguments));
  }
  size_t total = 0;
  for (const std::string& argument : argv) {
    TRY(check_text("command", argument, kMostArgumentBytes));
    total += argument.size();
  }
  if (total <= kMostArgumentBytes) return {};
  return invalid_field("command", fmt::format("must be at most {} bytes in all", kMostArgumentBytes));
}

Result<> check_cwd(std::string_view cwd) {
  TRY(check_filled("cwd", cwd, kMostPathBytes));
  if (std::ranges::any_of(cwd, is_control))
    return invalid_field("cwd", "must not contain control characters");
  const bool has_drive = cwd.size() >= 2 && is_letter(cwd[0]) && cwd[1] == ':';
  if (has_drive || cwd.starts_with("//") || cwd.starts_with(R"(\\)")) {
    return invalid_field("cwd", "must be a path in the sandbox, with no drive letter or network prefix");
  }
  return {};
}

Result<> check_env(const Environment& env) {
  TRY(validate(env));
  for (const auto& [key, value] : env) {
    if (is_digit(key[0]) || !std::ranges::all_of(key, is_word)) {
      return invalid_field("env", "keys must match [A-Za-z_][A-Za-z0-9_]*");
    }
  }
  return {};
}

Result<> check_user(const std::optional<std::string>& user) {
  return user ? check_filled("user", *user, 64) : Result<>{};
}

}  // namespace

Result<> validate(const CommandSpec& spec) {
  TRY(check_argv(spec.argv));
  if (spec.cwd) TRY(check_cwd(*spec.cwd));
  TRY(check_env(spec.env));
  TRY(check_user(spec.user));
  if (spec.timeout && (*spec.timeout <= 0s || *spec.timeout > kLongestDuration)) {
    return invalid_field("timeout", fmt::format("must be positive, and at most {}d", kLongestDuration / 24h));
  }
  return spec.pty ? validate(*spec.pty, "pty") : Result<>{};
}

Result<> validate(const WatchSpec& spec) {
  TRY(check_filled("path", spec.path, kMostPathBytes));
  return check_user(spec.user);
}

Result<> validate(const PtySize& size, std::string_view field) {
  if (std::min(size.cols, size.rows) >= 1 && std::max(size.cols, size.rows) <= 65535) return {};
  return invalid_field(field, "must have cols and rows from 1 to 65535");
}

Result<> validate_signal(int64_t number) { return check_range("signal", number, 1, 64); }

Result<> validate_process_id(std::string_view id) { return check_filled("process_id", id, 128); }

}  // namespace airlock
