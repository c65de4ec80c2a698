#include "control/build/tool_replies.h"

#include <span>

#include "base/text.h"
#include "model/builder_calls.h"
#include "model/checks.h"

namespace airlock::control {
namespace {

constexpr size_t kLongestUser = 256;
constexpr size_t kLongestDirectory = 4095;

Failure senseless() { return fail(Code::kUnavailable, "the builder's account of the image makes no sense"); }

Result<> check(const RunDefaults& defaults) {
  TRY(check_text("user", defaults.user, kLongestUser));
  TRY(check_text("working directory", defaults.cwd, kLongestDirectory));
  if (!defaults.cwd.empty() && !defaults.cwd.starts_with('/')) return senseless();
  if (const std::string text = to_text(defaults); to_valid_utf8(text) != text) return senseless();
  return validate(defaults.env);
}

}  // namespace

// Without the field of a request, since no request is at fault.
Result<RunDefaults> read_defaults(std::string_view reply) {
  TRY(RunDefaults defaults, parse_run_defaults(reply));
  if (const auto checked = check(defaults); !checked) {
    return fail(checked.error().code, "the image's configuration: {}", checked.error().message);
  }
  return defaults;
}

Result<ResolvedImage> read_image(std::string_view reply, std::string_view login_url) {
  const size_t end = reply.find('\0');
  const auto lines = split(reply.substr(0, end), '\n');
  if (end == std::string_view::npos || lines.size() > 1 + builder_calls::kMostLayers ||
      !is_secret(lines[0], "sha256:")) {
    return senseless();
  }
  ResolvedImage image{.digest = std::string{lines[0]}};
  for (const std::string_view line : std::span{lines}.subspan(1)) {
    const auto words = split(line, ' ');
    const auto size = words.size() == 2 ? parse_number<uint64_t>(words[1]) : std::nullopt;
    if (!size || *size > builder_calls::kLargestArchive || !is_secret(words[0], "sha256:"))
      return senseless();
    image.layers.push_back(
        {.digest = std::string{words[0]}, .size_bytes = *size, .login_url = std::string{login_url}});
  }
  TRY(image.defaults, read_defaults(reply.substr(end + 1)));
  return image;
}

// The URL for a login, a line end, and the image as the builder gave it.
Result<ResolvedImage> ResolvedImage::parse(std::string_view text) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos) return senseless();
  return read_image(text.substr(end + 1), text.substr(0, end));
}

std::string ResolvedImage::text() const {
  std::string text = fmt::format("{}\n{}", layers.empty() ? "" : layers.front().login_url, digest);
  for (const Layer& layer : layers) text += fmt::format("\n{} {}", layer.digest, layer.size_bytes);
  return text + '\0' + to_text(defaults);
}

}  // namespace airlock::control
