// One stage of a build: its source (stage_sources.cc), and then its steps (stage_steps.cc).
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "control/build/trail.h"

namespace airlock::control {

class Stage;

// What the stages of a build share.
struct Site {
  const BuildMeans& means;
  const BuildOrder& order;
  Room room;
  HeldPolicy policy;                                // For its commands.
  std::map<size_t, std::unique_ptr<Stage>> stages;  // Those that have begun.
  size_t expansions = 0;
};

class Stage {
 public:
  explicit Stage(Site& site) : site_{site}, force_{site.order.recipe.force} {}

  // The stages that it refers to must have been built.
  Task<Result<>> build(const recipe::Stage& plan);

  // Gives the disk as a layer.
  Task<Result<StepCache::Pin>> seal();

  const RunDefaults& defaults() const { return defaults_; }

  // The release that it goes on from, if there is one.
  const std::shared_ptr<const Release>& parent() const { return parent_; }

 private:
  // Logs what a step is, and names it in any error.
  Task<Result<>> attempt(std::string label, std::string title, Task<Result<>> work);
  void note(BuildLine::Level level, std::string text) const {
    site_.order.log(level, label_, std::move(text));
  }
  Task<Result<StepCache::Pin>> advance(std::vector<std::string> inputs, Trail::Work work);
  void rest_others(const Stage* but = nullptr) const;

  Task<Result<>> begin(const recipe::OtherTemplate& other);
  Task<Result<>> begin(const ImageSource& image);
  Task<Result<>> begin(const recipe::Archive& archive);
  Task<Result<>> begin(const recipe::Packages& packages);
  Task<Result<>> begin(const SnapshotId& id);
  Task<Result<>> begin(const recipe::EarlierStage& earlier);
  Task<Result<>> begin(const recipe::Scratch& scratch);
  Task<Result<>> begin_with(std::string reference);
  void go_on_from(ChosenTemplate chosen);
  Task<Result<ResolvedImage>> resolve(const ImageSource& image);
  Task<Result<>> adopt_image(RunDefaults defaults);
  Trail trail_from(DiskState state) const;

  Task<Result<>> take(const recipe::Run& run);
  Task<Result<>> take(const recipe::Copy& copy);
  Task<Result<>> take(const recipe::SetEnv& set);
  Task<Result<>> take(const recipe::SetArgument& set);
  Task<Result<>> take(const recipe::SetDirectory& set);
  Task<Result<>> take(const recipe::SetUser& set);
  Task<Result<>> take(const recipe::OfferUser& offer);
  Task<Result<RunDefaults>> execute(agent::ProcessSpec command);
  Task<Result<>> add_account(std::string name);
  Environment variables() const;
  Task<Result<std::string>> expand(std::string_view word, size_t longest);
  Task<Result<std::string>> expand_path(std::string_view word);
  std::string user() const;

  Site& site_;
  std::optional<Trail> trail_;
  std::shared_ptr<const Release> parent_;
  std::string label_;  // Of the step under way.
  bool force_;

  RunDefaults defaults_;
  Environment arguments_;
  bool image_named_no_user_ = false;  // Then these two are root and /, unless a user is offered.
  bool image_named_no_directory_ = false;
};

inline constexpr std::string_view kLastStep = "finalize";

Failure failure_in_step(std::string_view label, std::string_view title, Error error);

// For the work of a step that finds nothing out.
Task<Result<RunDefaults>> with_no_findings(Task<Result<>> work);

}  // namespace airlock::control
