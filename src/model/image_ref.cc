#include "model/image_ref.h"

#include <algorithm>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/address.h"
#include "model/egress/hostname.h"

namespace airlock {
namespace {

constexpr std::string_view kHub = "docker.io";
constexpr std::string_view kLatest = "latest";
constexpr size_t kMostBytes = 1024;
constexpr size_t kLongestRepository = 255;
constexpr size_t kLongestTag = 128;

constexpr bool is_lower_or_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'z'); }

// Runs of lower-case letters and digits, joined by ".", "_", "__" or any number of "-".
bool is_component(std::string_view text) {
  if (text.empty() || !is_lower_or_digit(text.front()) || !is_lower_or_digit(text.back())) return false;
  for (auto at = text.begin(); at != text.end();) {
    const auto joint = std::find_if_not(at, text.end(), is_lower_or_digit);
    at = std::find_if(joint, text.end(), is_lower_or_digit);
    const std::string_view between{joint, at};
    if (between != "." && between != "_" && between != "__" &&
        between.find_first_not_of('-') != std::string_view::npos) {
      return false;
    }
  }
  return true;
}

bool is_tag(std::string_view text) {
  return !text.empty() && text.size() <= kLongestTag && is_word(text[0]) &&
         std::ranges::all_of(text, [](char c) { return is_word(c) || c == '.' || c == '-'; });
}

// Docker's rule for telling `host/app` from `owner/app`.
bool names_a_registry(std::string_view first) {
  return first == "localhost" || first.find_first_of(".:") != std::string_view::npos;
}

std::optional<std::string> spell_host(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) {
    const auto address = egress::Address::parse(text.substr(1, text.size() - 2));
    if (address && !address->v4()) return fmt::format("[{}]", address->text());
    return std::nullopt;
  }
  if (const auto name = egress::Hostname::parse(text)) return name->text();
  if (!text.contains(':') && egress::Address::parse(text)) return std::string{text};
  return std::nullopt;
}

std::optional<std::string> spell_registry(std::string_view text) {
  const size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  const auto host = spell_host(text.substr(0, colon));
  if (!host) return std::nullopt;
  if (colon == std::string_view::npos) {
    if (*host == "index.docker.io" || *host == "registry-1.docker.io") return std::string{kHub};
    return names_a_registry(*host) ? host : std::nullopt;
  }
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  if (!port || *port == 0) return std::nullopt;
  return fmt::format("{}:{}", *host, *port);
}

}  // namespace

Result<ImageRef> ImageRef::parse(std::string_view text, std::string_view field) {
  TRY(check_text(field, text, kMostBytes));
  const auto wrong = [&](std::string_view rule, std::string_view part) {
    return invalid_field(field, fmt::format("must have {}, not \"{}\"", rule, printable(part)));
  };
  if (text.contains("://"))
    return wrong("the form [registry/]repository[:tag][@digest], with no scheme", text);

  ImageRef image{.registry = std::string{kHub}};
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
    if (text.find('/', at) != std::string_view::npos) {
      return invalid_field(field, "must not hold a login; give that apart from the reference");
    }
    image.digest = text.substr(at + 1);
    if (!is_secret(image.digest, "sha256:")) {
      return wrong("a digest of sha256: and 64 lower-case hex digits", image.digest);
    }
    text = text.substr(0, at);
  }
  if (const size_t slash = text.find('/');
      slash != std::string_view::npos && names_a_registry(text.substr(0, slash))) {
    auto registry = spell_registry(text.substr(0, slash));
    if (!registry) return wrong("a registry that is a host, perhaps with a port", text.substr(0, slash));
    image.registry = *std::move(registry);
    text.remove_prefix(slash + 1);
  }
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    image.tag = text.substr(colon + 1);
    if (!is_tag(image.tag)) {
      return wrong("a tag of 1 to 128 letters, digits, '_' and, past the first, '.' and '-'", image.tag);
    }
    text = text.substr(0, colon);
  }
  image.repository =
      fmt::format("{}{}", image.registry == kHub && !text.contains('/') ? "library/" : "", text);
  if (image.repository.size() > kLongestRepository ||
      !std::ranges::all_of(split(image.repository, '/'), is_component)) {
    return wrong("a repository of 1 to 255 lower-case letters and digits, joined by '/', '.', '_' or '-'",
                 text);
  }
  if (image.tag.empty() && image.digest.empty()) image.tag = kLatest;
  return image;
}

std::string ImageRef::text() const {
  return fmt::format("{}/{}{}{}{}{}", registry, repository, tag.empty() ? "" : ":", tag,
                     digest.empty() ? "" : "@", digest);
}

bool ImageRef::is_our_base() const {
  return registry == kHub && repository == "e2bdev/base" && tag == kLatest && digest.empty();
}

}  // namespace airlock
