#include "control/templates/built_in.h"

#include "base/crypto.h"

namespace airlock::control {
namespace {

// Spells values so that no two are alike.
class Speller {
 public:
  template <typename... Values>
  void add(const Values&... values) {
    (spell(values), ...);
  }
  std::string digest() const { return sha256(text_); }

 private:
  void spell(const std::string& text) { text_ += fmt::format("{}:{}", text.size(), text); }
  void spell(std::integral auto number) { text_ += fmt::format("{};", number); }
  void spell(const std::pair<std::string, std::string>& pair) { add(pair.first, pair.second); }

  template <typename T>
  void spell(const std::vector<T>& values) {
    add(values.size());
    for (const T& value : values) add(value);
  }
  template <typename T>
  void spell(const std::optional<T>& value) {
    add(value.has_value());
    if (value) add(*value);
  }
  template <typename... Ts>
  void spell(const std::variant<Ts...>& value) {
    add(value.index());
    std::visit([this](const auto& held) { this->add(held); }, value);
  }

  void spell(const egress::Document& policy) { add(egress::to_json(policy)); }
  void spell(const ImageSource& image) { add(image.reference); }
  void spell(const SnapshotId& id) { add(id.text()); }
  void spell(const recipe::Scratch&) {}
  void spell(const recipe::Archive& archive) { add(archive.upload); }
  void spell(const recipe::Packages& packages) { add(packages.names); }
  void spell(const recipe::OtherTemplate& other) { add(other.reference); }
  void spell(const recipe::EarlierStage& earlier) { add(earlier.index); }
  void spell(const recipe::FromUpload& from) { add(from.upload); }
  void spell(const recipe::Run& run) { add(run.argv, run.user); }
  void spell(const recipe::SetEnv& set) { add(set.words); }
  void spell(const recipe::SetArgument& set) { add(set.name, set.word); }
  void spell(const recipe::SetDirectory& set) { add(set.word); }
  void spell(const recipe::SetUser& set) { add(set.word, set.creates); }
  void spell(const recipe::OfferUser& offer) { add(offer.name); }
  void spell(const recipe::Copy& copy) {
    add(copy.from, copy.sources, copy.destination, copy.owner, copy.mode, copy.unpacks_archives);
  }
  void spell(const recipe::Step& step) { add(step.action); }
  void spell(const recipe::Stage& stage) { add(stage.source, stage.steps); }

  std::string text_;
};

}  // namespace

std::string edition_of(const BuiltInTemplate& built_in) {
  const auto& [vcpu, memory_mib, disk_mib] = built_in.resources;
  const Recipe& recipe = built_in.recipe;
  const auto& [start, ready, rehearse] = recipe.startup;
  Speller speller;
  speller.add(vcpu, memory_mib, disk_mib, recipe.stages, start, ready, rehearse, recipe.network_policy,
              built_in.context);
  return speller.digest();
}

}  // namespace airlock::control
