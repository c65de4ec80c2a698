#include "model/egress/presets.h"

#include <cstdint>
#include <string_view>
#include <utility>

#include "model/egress/ascii.h"
#include "model/egress/spelling.h"

namespace airlock::egress {
namespace {

using Paths = std::vector<std::string>;

Destination downloads(std::string_view host, Paths paths = {}, std::vector<uint16_t> ports = {443}) {
  return {.target = Hostname::parse(host).value(),
          .ports = std::move(ports),
          .methods = {"GET", "HEAD"},
          .path_prefixes = std::move(paths)};
}

// `before`, the repository and `after`. GitHub ignores case and rules do not, so the repository is there both
// as it was typed and in lower case. None, which matches everything, without a repository.
Paths paths_of(std::string_view repository, std::string_view before, std::string_view after) {
  if (repository.empty()) return {};
  Paths paths{fmt::format("{}{}{}", before, repository, after)};
  if (const std::string lower = lowered(repository); lower != repository) {
    paths.push_back(fmt::format("{}{}{}", before, lower, after));
  }
  return paths;
}

Paths with_and_without_git(std::string_view repository, std::string_view after) {
  Paths paths = paths_of(repository, "/", after);
  for (std::string& path : paths_of(repository, "/", fmt::format(".git{}", after)))
    paths.push_back(std::move(path));
  return paths;
}

// A fetch is a POST to git-upload-pack, and a push one to git-receive-pack. Git LFS and GraphQL use one path
// for reading and writing, so neither is here.
std::vector<Destination> github(std::string_view repository) {
  constexpr std::string_view kFetch = "/git-upload-pack";
  Destination fetch = downloads("github.com");
  fetch.methods = {"POST"};
  fetch.path_prefixes =
      repository.empty() ? paths_of("*/*", "/", kFetch) : with_and_without_git(repository, kFetch);
  return {
      downloads("github.com", with_and_without_git(repository, "")),
      std::move(fetch),
      downloads("api.github.com", paths_of(repository, "/repos/", "")),
      downloads("codeload.github.com", paths_of(repository, "/", "")),
      downloads("raw.githubusercontent.com", paths_of(repository, "/", "")),
      // A release's files are redirected to these. Their paths have a repository's number and not its name,
      // so they cannot be held to one; but they serve only the short-lived links that GitHub signs.
      downloads("release-assets.githubusercontent.com"),
      downloads("objects.githubusercontent.com"),
  };
}

}  // namespace

std::vector<Destination> destinations_of(const Preset& preset) {
  switch (preset.name) {
    case Preset::Name::kPypi:
      return {downloads("pypi.org"), downloads("files.pythonhosted.org")};
    case Preset::Name::kNpm:
      return {downloads("registry.npmjs.org"), downloads("registry.yarnpkg.com")};
    case Preset::Name::kDebian:  // apt checks signatures, and so uses plain HTTP unless it is told not to.
      return {downloads("deb.debian.org", {}, {80, 443}), downloads("security.debian.org", {}, {80, 443})};
    case Preset::Name::kGithub:
      return github(preset.repository);
  }
  return {};
}

std::string to_text(const Preset& preset) {
  const std::string_view name = kPresetNames.at(std::to_underlying(preset.name));
  return preset.repository.empty() ? std::string{name} : fmt::format("{}:{}", name, preset.repository);
}

}  // namespace airlock::egress
