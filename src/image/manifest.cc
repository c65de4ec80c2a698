#include "image/manifest.h"

#include <vector>

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::image {
namespace {

constexpr int kVersion = 1;

// Calls `visit` with each line's key and field, in the order of the file.
void for_each_field(auto& manifest, auto visit) {
  visit("debian.recipe", manifest.debian.recipe);
  visit("debian.layer", manifest.debian.layer);
  visit("debian.kernel", manifest.debian.kernel);
  visit("debian.modules", manifest.debian.modules);
  visit("debian.kernel_release", manifest.debian.kernel_release);
  visit("inputs", manifest.inputs);
  visit("kernel", manifest.images.kernel);
  visit("initramfs", manifest.images.initramfs);
  visit("base_layer", manifest.images.base_layer);
  visit("kernel_release", manifest.images.kernel_release);
  visit("built_at", manifest.images.built_at);
}

std::string spell(const std::string& text) { return text; }
std::string spell(const Blob& blob) { return fmt::format("{} {}", blob.digest, blob.size_bytes); }
std::string spell(Time time) { return std::to_string(std::chrono::system_clock::to_time_t(time)); }

bool parse(std::string_view value, std::string& text) {
  text = value;
  return !value.empty() && printable(value) == value;
}

// The digest becomes a file name, so it must be nothing else.
bool parse(std::string_view value, Blob& blob) {
  const std::vector<std::string_view> words = split(value, ' ');
  if (words.size() != 2 || words[0].size() != 64 || !from_hex(words[0])) return false;
  blob = {.digest = std::string{words[0]}, .size_bytes = parse_number<uint64_t>(words[1]).value_or(0)};
  return blob.size_bytes != 0;
}

bool parse(std::string_view value, Time& time) {
  const auto seconds = parse_number<uint32_t>(value);
  time = std::chrono::system_clock::from_time_t(seconds.value_or(0));
  return seconds.has_value();
}

// Takes the first line off `text`. Gives what follows `key` there, or nothing.
std::string_view take_value(std::string_view& text, std::string_view key) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos) return {};
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end + 1);
  return line.starts_with(fmt::format("{} ", key)) ? line.substr(key.size() + 1) : "";
}

}  // namespace

std::vector<Blob> blobs_of(const Manifest& manifest) {
  const auto& [debian, inputs, images] = manifest;
  return {debian.layer, debian.kernel, debian.modules, images.kernel, images.initramfs, images.base_layer};
}

std::string to_text(const Manifest& manifest) {
  std::string text = fmt::format("version {}\n", kVersion);
  for_each_field(manifest, [&](std::string_view key, const auto& field) {
    text += fmt::format("{} {}\n", key, spell(field));
  });
  return text;
}

Result<Manifest> parse_manifest(std::string_view text) {
  const auto version = parse_number<int>(take_value(text, "version"));
  if (!version) return fail(Code::kInvalid, "it has no version");
  if (*version != kVersion) {
    return fail(Code::kUnsupported, "it has version {}, and this Airlock reads version {}; upgrade Airlock",
                *version, kVersion);
  }
  Manifest manifest;
  std::string_view damaged;
  for_each_field(manifest, [&](std::string_view key, auto& field) {
    if (damaged.empty() && !parse(take_value(text, key), field)) damaged = key;
  });
  if (!damaged.empty()) return fail(Code::kInvalid, "its {} is damaged", damaged);
  return manifest;
}

}  // namespace airlock::image
