#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

#include "base/log_fields.h"
#include "base/text.h"

namespace airlock::log {
namespace {

struct Log {
  Log() { use(Format::kText); }

  void use(Format chosen) {
    format = chosen;
    logger.set_pattern(format == Format::kText ? "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v"
                                               : R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                       spdlog::pattern_time_type::utc);
  }

  spdlog::logger logger{"airlock", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  Format format = Format::kText;
};

Log& the_log() {
  static Log instance;
  return instance;
}

spdlog::level::level_enum translate(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

// A JSON string. What is printable is valid UTF-8 without control characters, which leaves two to escape.
std::string in_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string spell(Format format, const Field& field) {
  if (const auto* const number = std::get_if<int64_t>(&field.value)) return std::to_string(*number);
  const auto& text = std::get<std::string>(field.value);
  const bool is_one_word = text.find_first_of(" \"=\\") == std::string::npos && printable(text) == text;
  return format == Format::kText && is_one_word ? text : in_quotes(text);
}

}  // namespace

void set_level(Level least) { the_log().logger.set_level(translate(least)); }
void set_format(Format format) { the_log().use(format); }

std::string format_record(Format format, std::string_view message, const std::vector<Field>& fields) {
  const bool is_text = format == Format::kText;
  std::string record = is_text ? printable(message) : "\"message\":" + in_quotes(message);
  for (const Field& field : fields) {
    if (field.value == decltype(field.value){""}) continue;
    record += is_text ? fmt::format(" {}=", field.name) : fmt::format(",\"{}\":", field.name);
    record += spell(format, field);
  }
  return record;
}

void write(Level level, std::string_view message, const std::vector<Field>& fields) {
  auto& [logger, format] = the_log();
  if (logger.should_log(translate(level)))
    logger.log(translate(level), format_record(format, message, fields));
}

void write(Level level, std::string_view message) { write(level, message, {}); }

}  // namespace airlock::log
