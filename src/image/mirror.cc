#include "image/mirror.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <vector>

#include "base/text.h"
#include "image/tools.h"

namespace airlock::image {
namespace {

using std::string_view_literals::operator""sv;

struct Source {
  std::string_view uri;
  std::string_view release;
  std::string_view publisher;  // "ORIGIN/LABEL", with a '$' in it until apt has fetched the Release file.
};

bool is_debian_release(std::string_view name) {
  constexpr std::array kNames{"bullseye"sv, "bookworm"sv,  "trixie"sv, "forky"sv,   "duke"sv,
                              "sid"sv,      "oldstable"sv, "stable"sv, "testing"sv, "unstable"sv};
  return std::ranges::find(kNames, name) != kNames.end();
}

// Fit for a line of sources.list, and able to hold another release: an installation disc is not.
bool is_usable(std::string_view uri) {
  const auto plain = [](char c) { return c > ' ' && c <= '~' && c != '#' && c != '"'; };
  return std::ranges::all_of(uri, plain) && uri.contains(":/") && !uri.starts_with("cdrom:") &&
         std::isalpha(static_cast<unsigned char>(uri.front())) != 0;
}

// apt leaves a file: package where it is, which is outside the new root; copy: brings it in.
std::string for_recipe(std::string_view uri) {
  if (uri.ends_with('/')) uri.remove_suffix(1);
  return uri.starts_with("file:") ? fmt::format("copy:{}", uri.substr(5)) : std::string{uri};
}

// Vendors name their repositories after Debian's releases too, so where the publisher is not known, only
// what none of them has counts: a release's -updates or -security.
bool serves(const Source& source, std::string_view publisher, std::string_view suffix) {
  if (!source.publisher.contains('$')) return source.publisher == publisher;
  return source.release.ends_with(suffix) &&
         is_debian_release(source.release.substr(0, source.release.size() - suffix.size()));
}

Result<std::string> list_index_targets() {
  Command command{.argv = {"apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(ORIGIN)/$(LABEL)",
                           "Identifier: Packages"}};
  // This lists only what apt has fetched, and fails if its lists are damaged.
  const std::string fetched = run_tool(command).value_or("");
  command.argv.emplace_back("--no-release-info");
  TRY(const std::string configured, run_tool(command));
  return fetched + configured;
}

}  // namespace

Mirror pick_debian_sources(std::string_view index_targets) {
  Mirror mirror;
  std::set<std::string_view> published;
  for (const std::string_view line : split(index_targets, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 3 || !is_usable(words[0])) continue;
    const Source source{.uri = words[0],
                        .release = words[1],
                        .publisher = line.substr(words[0].size() + words[1].size() + 2)};
    if (!source.publisher.contains('$')) {
      published.insert(source.uri);
    } else if (published.contains(source.uri)) {
      continue;
    }
    if (mirror.main.empty() && serves(source, "Debian/Debian", "-updates")) {
      mirror.main = for_recipe(source.uri);
    }
    if (mirror.security.empty() && serves(source, "Debian/Debian-Security", "-security")) {
      mirror.security = for_recipe(source.uri);
    }
  }
  return mirror;
}

std::string pick_transport_settings(std::string_view config_dump) {
  // Nothing here can turn off the check of a signature. A frozen mirror needs the checks of dates off.
  constexpr std::array kWanted{"acquire::http::"sv,
                               "acquire::https::"sv,
                               "acquire::ftp::"sv,
                               "acquire::forceipv"sv,
                               "acquire::retries "sv,
                               "acquire::check-date "sv,
                               "acquire::check-valid-until "sv};
  std::string settings;
  for (const std::string_view line : split(config_dump, '\n')) {
    std::string lower{line};
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (std::ranges::any_of(kWanted, [&](std::string_view key) { return lower.starts_with(key); })) {
      settings += fmt::format("{}\n", line);
    }
  }
  return settings;
}

Result<Mirror> find_mirror(const std::optional<std::string>& chosen) {
  const std::vector<std::string_view> urls = chosen ? split(*chosen, ',') : std::vector<std::string_view>{};
  if (urls.size() > 2 || !std::ranges::all_of(urls, is_usable)) {
    return invalid_field("--mirror", "must be the URL of a Debian mirror, or URL,SECURITY_URL");
  }
  TRY(const std::string targets, list_index_targets());
  Mirror mirror = pick_debian_sources(targets);
  if (!urls.empty()) mirror.main = for_recipe(urls[0]);
  if (urls.size() == 2) mirror.security = for_recipe(urls[1]);

  TRY(const std::string dump, run_tool({.argv = {"apt-config", "dump"}}));
  mirror.apt_config = pick_transport_settings(dump) +
                      "Dir::Etc::netrc \"/etc/apt/auth.conf\";\n"
                      "Dir::Etc::netrcparts \"/etc/apt/auth.conf.d\";\n";
  return mirror;
}

}  // namespace airlock::image
