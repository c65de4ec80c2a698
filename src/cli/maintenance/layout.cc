#include "cli/maintenance/layout.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/crypto.h"
#include "base/text.h"
#include "store/migrations.h"

namespace airlock::cli::maintenance {
namespace {

using enum Place::Kind;

constexpr size_t kFormat = 1;
constexpr size_t kMostNameBytes = 255;

struct Rule {
  std::string_view
      pattern;  // A part is itself, or ends in * for the rest of a plain name, or is # for a digest.
  Place place;
};

// No pattern leads through a recipe, so nothing is ever written through a link.
constexpr std::array kRules{
    Rule{"master-key", {.kind = kKey, .most_bytes = kKiB}},
    Rule{"api-key", {.kind = kKey, .most_bytes = kKiB}},
    Rule{"retired-keys", {.kind = kKey, .most_bytes = 16 * kMiB}},
    Rule{"images/manifest", {.kind = kImage, .mode = 0644, .most_bytes = kMiB}},
    Rule{"images/blobs/#", {.kind = kImage, .mode = 0444}},
    Rule{"vmm/qemu-*/*", {.kind = kProgram, .mode = 0555}},
    Rule{"vmm/firecracker-*/*", {.kind = kProgram, .mode = 0555}},
    Rule{"vmm/release/*", {.kind = kProgram, .mode = 0755}},
    Rule{"state/airlock.db", {}},
    Rule{"state/bases/#/*", {.mode = 0444}},
    Rule{"state/bases/recipe-*", {.kind = kRecipe, .most_bytes = 0}},
    Rule{"state/lives/*/disk", {.kind = kDisk, .mode = 0666}},  // A jail's user opens it, through a mount.
    Rule{"state/lives/*/record", {}},
    Rule{"state/snapshots/keys/*", {}},
    Rule{"state/snapshots/manifests/*", {}},
    Rule{"state/snapshots/packs/*", {}},
};

bool is_plain(std::string_view word) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view{"._-+:"}.contains(c);
  };
  return !word.empty() && word.size() <= kMostNameBytes && word.front() != '.' &&
         std::ranges::all_of(word, allowed);
}

bool fits(std::string_view pattern, std::string_view part) {
  if (pattern == "#") return is_digest(part);
  if (!pattern.ends_with('*')) return pattern == part;
  return is_plain(part) && part.starts_with(pattern.substr(0, pattern.size() - 1));
}

}  // namespace

std::optional<Place> place_of(std::string_view name) {
  const auto parts = split(name, '/');
  for (const auto& [pattern, place] : kRules) {
    if (std::ranges::equal(split(pattern, '/'), parts, fits)) return place;
  }
  return std::nullopt;
}

bool is_digest(std::string_view text) { return text.size() == 64 && from_hex(text); }

std::string to_text(const Label& label) {
  return fmt::format("format {}\nairlock {}\nschema {}\nmade {}\nmaster-key {}\nkey-file {}\nkeys {}\n",
                     kFormat, label.version, label.schema, label.made_at, label.key_fingerprint,
                     label.key_was_in_data_dir ? "own" : "elsewhere", label.includes_keys ? "in" : "out");
}

Result<Label> parse_label(std::string_view text) {
  std::map<std::string_view, std::string> values;
  for (const std::string_view line : split(text, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() == 2 && is_plain(words[1])) values.emplace(words[0], words[1]);
  }
  Label label{.version = values["airlock"],
              .schema = parse_number<size_t>(values["schema"]).value_or(0),
              .made_at = values["made"],
              .key_fingerprint = values["master-key"],
              .key_was_in_data_dir = values["key-file"] == "own",
              .includes_keys = values["keys"] == "in"};
  const size_t format = parse_number<size_t>(values["format"]).value_or(0);
  if (format > kFormat || label.schema > store::migrations().size()) {
    return fail(Code::kUnsupported,
                "Airlock {} made it, in format {} with schema {}, and this one reads up to format {} and "
                "schema {}; upgrade Airlock",
                label.version, format, label.schema, kFormat, store::migrations().size());
  }
  if (to_text(label) != text || !is_digest(label.key_fingerprint))
    return fail(Code::kInvalid, "its label is damaged");
  return label;
}

}  // namespace airlock::cli::maintenance
