#include "cli/config_file.h"

#include <fcntl.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "base/text_file.h"
#include "cli/data_dir.h"

namespace airlock::cli {
namespace {

constexpr size_t kFileLimit = 256 * kKiB;
constexpr ptrdiff_t kMostDots = 4096;  // On a line. The library goes one call deeper for each in a key.

std::optional<std::string> spelled(const toml::node& node) {
  if (const auto* const text = node.as_string()) return text->get();
  if (const auto* const whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* const number = node.as_floating_point()) return fmt::format("{}", number->get());
  return std::nullopt;
}

ConfigEntry entry_of(const toml::key& key, const toml::node& node) {
  using enum ConfigEntry::Kind;
  ConfigEntry entry{.key = std::string{key.str()}, .line = key.source().begin.line};
  std::ranges::replace(entry.key, '_', '-');
  const auto add = [&](const toml::node& item) {
    const auto text = spelled(item);
    if (text && !text->contains('\0')) return entry.values.push_back(*text);
    entry.kind = kOther;
  };
  if (const auto* const flag = node.as_boolean()) {
    entry.kind = kBoolean;
    entry.values.emplace_back(flag->get() ? "true" : "false");
  } else if (const auto* const list = node.as_array()) {
    entry.kind = kList;
    std::ranges::for_each(*list, add);
  } else if (node.is_table()) {
    entry.kind = kTable;
  } else {
    add(node);
  }
  return entry;
}

// The library's words, and after them the usual cause.
Failure explain(const toml::parse_error& error, const std::vector<std::string_view>& lines) {
  const toml::source_position at = error.source().begin;
  const std::string_view line = at.line >= 1 && at.line <= lines.size() ? lines[at.line - 1] : "";
  const std::string_view value = line.contains('=') ? trim(line.substr(line.find('=') + 1)) : "";
  const char* hint = "";
  if (line.contains("“") || line.contains("”") || line.contains("‘") || line.contains("’")) {
    hint = "; TOML takes only straight quotes";
  } else if (line.contains("\u00A0")) {
    hint = "; the line has a no-break space";
  } else if (!line.contains('=') && line.contains(':')) {
    hint = "; a setting is written: key = value";
  } else if (!value.empty() && !value.contains('"') && !value.contains('\'')) {
    hint = "; text goes in double quotes";
  }
  return fail(Code::kInvalid, "line {}, column {}: {}{}", at.line, at.column, error.description(), hint);
}

// What is read is the file that was checked, whatever becomes of its name. Anybody may write to /dev/null.
Result<std::string> read_if_trusted(const Path& path) {
  const Fd file{::open(path.c_str(), O_PATH | O_CLOEXEC)};
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) < 0)
    return errno_error("read the configuration in {}", path.native());
  if (::geteuid() == 0 && !S_ISCHR(status.st_mode) &&
      (is_another_users(status) || others_can_write(status))) {
    return fail(Code::kForbidden, "other users can write to {}; make it root's, with the mode 644 or 600",
                path.native());
  }
  const std::string same = fmt::format("/proc/self/fd/{}", file.get());
  auto content = read_file(same, kFileLimit);
  if (!content) {
    std::string& message = content.error().message;
    if (const size_t at = message.find(same); at != std::string::npos)
      message.replace(at, same.size(), path.native());
  }
  return content;
}

}  // namespace

Result<std::vector<ConfigEntry>> parse_config_file(std::string_view content) {
  TRY(const std::string text, normalise_text(content));
  const auto lines = split(text, '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    if (std::ranges::count(lines[i], '.') > kMostDots)
      return fail(Code::kTooLarge, "line {}: more than {} dots; break the list into lines", i + 1, kMostDots);
  }
  std::vector<ConfigEntry> entries;
  try {
    for (const toml::table table = toml::parse(text); const auto& [key, node] : table)
      entries.push_back(entry_of(key, node));
  } catch (const toml::parse_error& error) {
    return explain(error, lines);
  }
  std::ranges::sort(entries, {}, &ConfigEntry::line);
  return entries;
}

Result<ConfigFile> read_config_file(const std::optional<Path>& chosen) {
  const char* const named = std::getenv("AIRLOCK_CONFIG");
  const bool is_named = chosen || (named != nullptr && *named != '\0');
  std::error_code ignored;
  ConfigFile file{.path = std::filesystem::absolute(
                      chosen.value_or(is_named && !chosen ? named : kSystemConfigFile), ignored)};
  const auto content = read_if_trusted(file.path);
  if (!content && !is_named && content.error().code == Code::kNotFound) return ConfigFile{};
  if (!content) return Failure{content.error()};
  auto entries = parse_config_file(*content);
  if (!entries) return while_doing(file.path.native(), entries.error());
  file.entries = *std::move(entries);
  return file;
}

}  // namespace airlock::cli
