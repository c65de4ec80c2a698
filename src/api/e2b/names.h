// How E2B names templates, snapshots and tags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/json.h"
#include "model/sandbox.h"

namespace airlock::api::e2b {

// "[namespace/]name[:tag]". A tenant has one namespace, whatever it is called.
struct TemplateName {
  static constexpr std::string_view kDefaultTag = "default";

  static Result<TemplateName> parse(std::string_view field, std::string_view text);

  // "name:tag", which is also the label of a snapshot that has this name.
  std::string text() const;

  bool has_default_tag() const { return !tag || tag == kDefaultTag; }

  // The snapshot whose id is spelled as this name.
  std::optional<SnapshotId> snapshot() const;

  // The same as /v1 spells it.
  std::string template_ref() const;

  std::string name;  // In lower case.
  std::optional<std::string> tag;
};

// From E2B's tag to /v1's, or back: the usual one is `default` there and `latest` here.
std::string swap_tag(std::string_view tag);

// As /v1 spells them. Each is "tag" or "name:tag".
Result<std::vector<std::string>> read_tags(JsonView tags, std::string_view name);

}  // namespace airlock::api::e2b
