#include "control/build/stage.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace airlock::control {
namespace {

// As a Dockerfile would have it. No variable's value is shown.
struct Title {
  std::string operator()(const recipe::OtherTemplate& other) const {
    return "FROM template " + other.reference;
  }
  std::string operator()(const ImageSource& image) const { return "FROM " + image.reference; }
  std::string operator()(const recipe::Archive&) const { return "FROM an archive"; }
  std::string operator()(const SnapshotId& id) const { return "FROM " + id.text(); }
  std::string operator()(const recipe::EarlierStage& stage) const {
    return fmt::format("FROM stage {}", stage.index);
  }
  std::string operator()(const recipe::Scratch&) const { return "FROM scratch"; }
  std::string operator()(const recipe::Packages& packages) const {
    return fmt::format("FROM base with {}", fmt::join(packages.names, " "));
  }

  std::string operator()(const recipe::Run& run) const {
    const bool is_script = run.argv.size() > 2 && run.argv[0].ends_with("sh") && run.argv[1] == "-c";
    return is_script ? "RUN " + run.argv.back() : fmt::format("RUN {}", fmt::join(run.argv, " "));
  }
  std::string operator()(const recipe::Copy& copy) const {
    return fmt::format("COPY {} {}", fmt::join(copy.sources, " "), copy.destination);
  }
  std::string operator()(const recipe::SetEnv& set) const {
    std::string title = "ENV";
    for (const auto& [name, word] : set.words) title += ' ' + name;
    return title;
  }
  std::string operator()(const recipe::SetArgument& set) const { return "ARG " + set.name; }
  std::string operator()(const recipe::SetDirectory& set) const { return "WORKDIR " + set.word; }
  std::string operator()(const recipe::SetUser& set) const { return "USER " + set.word; }
  std::string operator()(const recipe::OfferUser& offer) const { return "Adding the account " + offer.name; }
};

std::string shortened(std::string title) {
  constexpr size_t kLongest = 200;
  std::ranges::replace(title, '\n', ' ');
  return to_valid_utf8(title.size() > kLongest ? title.substr(0, kLongest) + "..." : title);
}

Task<Result<>> seal_disk(Trail& trail, RunDefaults defaults) {
  CO_TRY(Tool* const tool, co_await trail.tool());
  co_return co_await tool->seal(std::move(defaults));
}

}  // namespace

Task<Result<RunDefaults>> with_no_findings(Task<Result<>> work) {
  CO_TRY(co_await std::move(work));
  co_return RunDefaults{};
}

Failure failure_in_step(std::string_view label, std::string_view title, Error error) {
  const std::string_view kind = parse_number<size_t>(label) ? "step " : "";
  Failure failure = while_doing(fmt::format("{}{} ({})", kind, label, title), std::move(error));
  failure.error().details.push_back({.key = "step", .value = std::string{label}});
  return failure;
}

Task<Result<>> Stage::build(const recipe::Stage& plan) {
  const auto previous = std::next(site_.stages.rbegin());  // It is the likeliest to be copied from.
  rest_others(previous == site_.stages.rend() ? nullptr : previous->second.get());
  CO_TRY(co_await attempt(plan.label.empty() ? "base" : plan.label, std::visit(Title{}, plan.source),
                          std::visit([this](const auto& source) { return begin(source); }, plan.source)));
  size_t number = 0;
  for (const recipe::Step& step : plan.steps) {
    ++number;
    force_ = force_ || step.force;
    CO_TRY(co_await attempt(step.label.empty() ? std::to_string(number) : step.label,
                            std::visit(Title{}, step.action),
                            std::visit([this](const auto& action) { return take(action); }, step.action)));
  }
  co_return Result<>{};
}

Task<Result<>> Stage::attempt(std::string label, std::string title, Task<Result<>> work) {
  label_ = std::move(label);
  title = shortened(std::move(title));
  note(BuildLine::Level::kInfo, title);
  co_await site_.means.fleet.clock.sleep(0s);  // A step may wait for nothing else, and there may be many.
  const Result<> done = co_await std::move(work);
  co_return done ? done : failure_in_step(label_, title, done.error());
}

Task<Result<StepCache::Pin>> Stage::advance(std::vector<std::string> inputs, Trail::Work work) {
  CO_TRY(Trail::Advance done, co_await trail_->advance(std::move(inputs), force_, std::move(work)));
  if (done.was_cached) note(BuildLine::Level::kInfo, "Cached");
  co_return std::move(done.disk);
}

// So that a build never has more than two builders.
void Stage::rest_others(const Stage* but) const {
  for (const auto& [index, stage] : site_.stages) {
    if (stage.get() != this && stage.get() != but && stage->trail_) stage->trail_->rest();
  }
}

Task<Result<StepCache::Pin>> Stage::seal() {
  constexpr std::string_view kTitle = "Sealing the layer";
  rest_others();
  label_ = kLastStep;
  note(BuildLine::Level::kInfo, std::string{kTitle});
  auto layer = co_await advance({"seal", to_text(defaults_)},
                                [this] { return with_no_findings(seal_disk(*trail_, defaults_)); });
  trail_->rest();
  co_return layer ? layer : failure_in_step(label_, kTitle, layer.error());
}

}  // namespace airlock::control
