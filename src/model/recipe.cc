#include "model/recipe.h"

#include "model/checks.h"
#include "model/template_ref.h"
#include "model/variables.h"

namespace airlock {
namespace {

constexpr size_t kMostItems = 4096;  // Of any one list.
constexpr size_t kLongestName = 256;
constexpr size_t kLongestPath = 4096;
constexpr size_t kLongestPassword = 6000;  // In base64, with a name, it still fits in a header.

Result<> check_filled(const std::string& field, std::string_view text, size_t most) {
  return text.empty() ? invalid_field(field, "must not be empty") : check_text(field, text, most);
}

Result<> check_list(const std::string& field, const std::vector<std::string>& items, size_t longest) {
  if (items.empty() || items.size() > kMostItems) {
    return invalid_field(field, fmt::format("must have 1 to {} entries", kMostItems));
  }
  for (const std::string& item : items) TRY(check_text(field, item, longest, "entries"));
  return {};
}

// Linux takes no longer argument.
Result<> check_command(const std::string& field, const std::vector<std::string>& argv) {
  TRY(check_list(field, argv, kLongestExpansion - 1));
  return argv.front().empty() ? invalid_field(field, "must name a program") : Result<>{};
}

Result<> check_variable(const std::string& field, std::string_view name, std::string_view word) {
  TRY(check_text(field, name, kLongestName, "names"));
  if (name.empty() || name.contains('='))
    return invalid_field(field, "names must not be empty or contain '='");
  return check_text(field, word, kLongestExpansion, "values");
}

// With a version, a release or an architecture after it, as apt takes them.
bool is_package(std::string_view name) {
  return !name.empty() && (is_letter(name[0]) || is_digit(name[0])) && !name.ends_with('-') &&
         std::ranges::all_of(name,
                             [](char c) { return is_word(c) || std::string_view{"+-.:=~/"}.contains(c); });
}

// For the source and the steps of one stage.
struct Checker {
  Result<> operator()(const recipe::Scratch&) const { return {}; }
  Result<> operator()(const SnapshotId&) const { return {}; }
  Result<> operator()(const recipe::Archive& archive) const {
    return check_filled(field + ".archive", archive.upload, kLongestName);
  }
  Result<> operator()(const recipe::FromUpload& from) const {
    return check_filled(field + ".upload", from.upload, kLongestName);
  }

  Result<> operator()(const recipe::OtherTemplate& other) const {
    TRY(TemplateRef::parse(other.reference));
    return {};
  }

  Result<> operator()(const ImageSource& image) const {
    TRY(ImageRef::parse(image.reference, field + ".image"));
    if (!image.login) return {};
    TRY(check_filled(field + ".registry_login.username", image.login->username, kLongestName));
    if (image.login->username.contains(':'))
      return invalid_field(field + ".registry_login.username", "must not contain ':'");
    return check_filled(field + ".registry_login.password", image.login->password, kLongestPassword);
  }

  Result<> operator()(const recipe::Packages& packages) const {
    TRY(check_list(field + ".packages", packages.names, kLongestName));
    const auto bad = std::ranges::find_if_not(packages.names, is_package);
    if (bad == packages.names.end()) return {};
    return invalid_field(field + ".packages",
                         fmt::format("has '{}', which is no name of a Debian package", *bad));
  }

  Result<> operator()(const recipe::EarlierStage& earlier) const {
    return earlier.index < stage ? Result<>{} : invalid_field(field + ".stage", "must be an earlier stage");
  }

  Result<> operator()(const recipe::Run& run) const {
    TRY(check_command(field + ".run", run.argv));
    return check_text(field + ".user", run.user, kLongestName);
  }

  Result<> operator()(const recipe::Copy& copy) const {
    TRY(std::visit(*this, copy.from));
    TRY(check_list(field + ".copy", copy.sources, kLongestPath));
    TRY(check_filled(field + ".to", copy.destination, kLongestPath));
    TRY(check_range(field + ".mode", copy.mode.value_or(0), 0, 07777));
    return check_text(field + ".owner", copy.owner, kLongestName);
  }

  Result<> operator()(const recipe::SetEnv& set) const {
    for (const auto& [name, word] : set.words) TRY(check_variable(field + ".env", name, word));
    return {};
  }

  Result<> operator()(const recipe::SetArgument& set) const {
    return check_variable(field + ".arg", set.name, set.word);
  }
  Result<> operator()(const recipe::SetDirectory& set) const {
    return check_filled(field + ".workdir", set.word, kLongestPath);
  }
  Result<> operator()(const recipe::SetUser& set) const {
    return check_filled(field + ".user", set.word, kLongestName);
  }
  Result<> operator()(const recipe::OfferUser& offer) const {
    return check_filled(field + ".offer_user", offer.name, kLongestName);
  }

  std::string field;
  size_t stage = 0;
};

Result<> check_stage(const recipe::Stage& stage, size_t index) {
  const std::string field = fmt::format("stages[{}]", index);
  TRY(check_text(field + ".label", stage.label, kLongestName));
  TRY(std::visit(Checker{.field = field + ".from", .stage = index}, stage.source));
  for (size_t number = 0; number < stage.steps.size(); ++number) {
    const Checker checker{.field = fmt::format("{}.steps[{}]", field, number), .stage = index};
    TRY(check_text(checker.field + ".label", stage.steps[number].label, kLongestName));
    TRY(std::visit(checker, stage.steps[number].action));
  }
  return {};
}

}  // namespace

Result<> validate(const Recipe& recipe) {
  if (recipe.stages.empty() || recipe.stages.size() > recipe::kMostStages) {
    return invalid_field("stages", fmt::format("must have 1 to {} entries", recipe::kMostStages));
  }
  size_t steps = 0;
  for (size_t index = 0; index < recipe.stages.size(); ++index) {
    steps += recipe.stages[index].steps.size();
    if (steps > recipe::kMostSteps) {
      return invalid_field("stages", fmt::format("must have at most {} steps in all", recipe::kMostSteps));
    }
    TRY(check_stage(recipe.stages[index], index));
  }
  const auto& [start, ready, rehearse] = recipe.startup;
  for (const auto& [field, argv] : {std::pair{"start", &start}, {"ready", &ready}, {"rehearse", &rehearse}}) {
    if (!argv->empty()) TRY(check_command(field, *argv));
  }
  // A release would have to keep its password, for the startup.
  if (recipe.network_policy && recipe.network_policy->socks) {
    return invalid_field("network_policy", "of a build must not have a proxy");
  }
  return {};
}

}  // namespace airlock
