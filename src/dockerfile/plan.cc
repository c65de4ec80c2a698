#include "dockerfile/plan.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "dockerfile/stage.h"
#include "model/checks.h"
#include "model/template_ref.h"

namespace airlock::dockerfile {
namespace {

// No image's reference can hold "//".
constexpr std::string_view kTemplateScheme = "template://";

// A stage as the file has it.
struct Section {
  const Instruction* from = nullptr;
  std::string base;  // With its variables.
  std::string name;  // In upper case, or empty.
  std::vector<const Instruction*> body;

  // These are known once it is found to be needed. Their stages are counted as in the file.
  bool is_needed = false;
  recipe::Source source;
  std::map<const Instruction*, recipe::Source> origins;  // Of each --from.

  std::optional<Stage> stage;
  size_t place = 0;  // In the recipe.
};

Result<Section> begin_section(const Instruction& from) {
  const std::vector<std::string> words = split_words(from.arguments, from.escape);
  if (words.size() == 1) return Section{.from = &from, .base = words[0]};
  if (words.size() != 3 || upper_case(words[1]) != "AS")
    return fail(Code::kInvalid, "FROM takes IMAGE [AS NAME]");

  const std::string& name = words[2];
  if (!is_letter(name[0]) ||
      !std::ranges::all_of(name, [](char c) { return is_word(c) || c == '-' || c == '.'; })) {
    return fail(Code::kInvalid, "a stage's name is a letter, and then letters, digits, '_', '-' and '.'");
  }
  return Section{.from = &from, .base = words[0], .name = upper_case(name)};
}

// What is not a stage of the file.
Result<recipe::Source> outside_source(const std::string& name) {
  if (name == "scratch") return recipe::Scratch{};
  if (name.starts_with(kTemplateScheme)) {
    std::string reference = name.substr(kTemplateScheme.size());
    TRY(TemplateRef::parse(reference));
    return recipe::OtherTemplate{.reference = std::move(reference)};
  }
  TRY(ImageRef::parse(name, fmt::format("the image \"{}\"", name)));
  return ImageSource{.reference = name};
}

// The server would refuse the same, but name a field of the request and not a line.
Result<> check_as_the_server_does(const Recipe& recipe) {
  auto checked = validate(recipe);
  for (size_t index = 0; !checked && index < recipe.stages.size(); ++index) {
    const std::vector<recipe::Step>& steps = recipe.stages[index].steps;
    for (size_t number = 0; number < steps.size(); ++number) {
      const std::string field = fmt::format("stages[{}].steps[{}]", index, number);
      const std::string& message = checked.error().message;
      if (!message.starts_with(field)) continue;
      return fail(Code::kInvalid, "{}: {}", steps[number].label, message.substr(field.size() + 1));
    }
  }
  return checked;
}

class Planner {
 public:
  explicit Planner(const Request& request)
      : request_{request},
        workshop_{.arguments = request.arguments,
                  .globals = Scope::global(),
                  .context = {request.context, request.file}} {}

  Result<Plan> run() && {
    TRY(const auto instructions, parse_instructions(request_.text));
    for (const Instruction& instruction : instructions) TRY(instruction.blame(outline(instruction)));
    TRY(Section & target, find_target());

    // As in Docker, a stage that the target does not need may name files and platforms that are not here.
    target.is_needed = true;
    for (size_t index = sections_.size(); index-- > 0;) {
      if (sections_[index].is_needed) TRY(find_needs(index));
    }
    for (Section& section : sections_) {
      if (section.is_needed) TRY(compile(section));
    }
    recipe_.startup = target.stage->startup();
    TRY(check_as_the_server_does(recipe_));

    for (const auto& [name, value] : request_.arguments) {
      if (declared_.contains(name) || is_proxy_argument(name)) continue;
      workshop_.warnings.push_back(fmt::format("no ARG declares the build argument {}", name));
    }
    return Plan{.recipe = std::move(recipe_),
                .warnings = std::move(workshop_.warnings),
                .uploads = workshop_.archives.uploads()};
  }

 private:
  Result<> outline(const Instruction& instruction) {
    if (instruction.name == "FROM") {
      TRY(Section section, begin_section(instruction));
      sections_.push_back(std::move(section));
      return {};
    }
    if (instruction.name == "ARG") {
      TRY(const auto declarations, parse_declarations(instruction, request_.arguments));
      for (const auto& [name, value] : declarations) {
        declared_.insert(name);
        if (sections_.empty()) TRY(workshop_.globals.set_argument(name, value));
      }
    } else if (sections_.empty()) {
      return fail(Code::kInvalid, "{} comes before any FROM", instruction.name);
    }
    if (!sections_.empty()) sections_.back().body.push_back(&instruction);
    return {};
  }

  // The last with that name, of the first `count`.
  std::optional<size_t> find_section(std::string_view name, size_t count) const {
    const std::string wanted = upper_case(name);
    while (count-- > 0 && !wanted.empty()) {
      if (sections_[count].name == wanted) return count;
    }
    return std::nullopt;
  }

  Result<std::reference_wrapper<Section>> find_target() {
    if (sections_.empty()) return fail(Code::kInvalid, "it has no FROM");
    if (request_.target.empty()) return sections_.back();
    const auto index = find_section(request_.target, sections_.size());
    if (!index) return fail(Code::kInvalid, "it has no stage named {}", request_.target);
    return sections_[*index];
  }

  recipe::Source need(size_t index) {
    sections_[index].is_needed = true;
    return recipe::EarlierStage{index};
  }

  Result<> find_needs(size_t index) {
    Section& section = sections_[index];
    TRY(section.source, section.from->blame(find_base(index)));
    for (const Instruction* instruction : section.body) {
      if (instruction->name != "COPY" || !instruction->flag("from")) continue;
      TRY(section.origins[instruction], instruction->blame(find_origin(*instruction, index)));
    }
    return {};
  }

  Result<recipe::Source> find_base(size_t index) {
    const Instruction& from = *sections_[index].from;
    TRY(from.allow_flags({"platform"}));
    TRY(const auto platform,
        workshop_.globals.expand(from.flag("platform").value_or("linux/amd64"), from.escape));
    if (platform != "linux/amd64" && platform != "linux/x86_64" && platform != "amd64" &&
        platform != "linux") {
      return fail(Code::kUnsupported, "FROM --platform={} is not supported: only linux/amd64 is", platform);
    }
    TRY(const std::string name, workshop_.globals.expand(sections_[index].base, from.escape));
    if (name.empty())
      return fail(Code::kInvalid, "FROM {} is empty; an ARG before the first FROM sets it",
                  sections_[index].base);
    if (const auto earlier = find_section(name, index)) return need(*earlier);
    return outside_source(name);
  }

  Result<recipe::Source> find_origin(const Instruction& copy, size_t index) {
    TRY(const Word word, parse_word(*copy.flag("from"), copy.escape));
    const std::string& name = word.text;
    if (!word.names.empty())
      return fail(Code::kInvalid, "--from takes no variables; name a stage whose FROM has them");

    auto found = parse_number<size_t>(name);
    if (!found) found = find_section(name, index);
    if (!found) found = find_section(name, sections_.size());
    if (!found) return outside_source(name);
    if (*found >= index) return fail(Code::kInvalid, "--from={} is not an earlier stage", name);
    return need(*found);
  }

  Result<> compile(Section& section) {
    const Stage* parent = nullptr;
    if (auto* earlier = std::get_if<recipe::EarlierStage>(&section.source)) {
      parent = &*sections_[earlier->index].stage;
      earlier->index = sections_[earlier->index].place;
    }
    Stage& stage = section.stage.emplace(workshop_, *section.from, section.source, parent);
    for (const Instruction* instruction : section.body) {
      TRY(instruction->blame(stage.add(*instruction, origin_of(section, *instruction))));
      TRY(instruction->blame(check_size(stage)));
    }
    TRY(section.from->blame(check_size(stage)));
    section.place = recipe_.stages.size();
    step_count_ += stage.steps().size();
    recipe_.stages.push_back(
        {.label = section.from->label(), .source = section.source, .steps = stage.steps()});
    return {};
  }

  // An image or a template becomes a stage of its own, with no steps.
  std::optional<recipe::EarlierStage> origin_of(const Section& section, const Instruction& instruction) {
    const auto origin = section.origins.find(&instruction);
    if (origin == section.origins.end()) return std::nullopt;
    if (const auto* earlier = std::get_if<recipe::EarlierStage>(&origin->second)) {
      return recipe::EarlierStage{sections_[earlier->index].place};
    }
    const auto [known, is_new] =
        outside_places_.try_emplace(*instruction.flag("from"), recipe_.stages.size());
    if (is_new) recipe_.stages.push_back({.label = instruction.label(), .source = origin->second});
    return recipe::EarlierStage{known->second};
  }

  // Of the recipe, once it has `stage`.
  Result<> check_size(const Stage& stage) const {
    if (recipe_.stages.size() >= recipe::kMostStages) {
      return fail(Code::kTooLarge, "the build needs more than {} stages", recipe::kMostStages);
    }
    if (step_count_ + stage.steps().size() > recipe::kMostSteps) {
      return fail(Code::kTooLarge, "the build has more than {} steps", recipe::kMostSteps);
    }
    return {};
  }

  const Request& request_;
  Workshop workshop_;
  std::vector<Section> sections_;
  std::set<std::string> declared_;
  std::map<std::string, size_t> outside_places_;
  size_t step_count_ = 0;
  Recipe recipe_;
};

}  // namespace

Result<Plan> make_plan(const Request& request) {
  const auto about_the_file = [&](std::string_view text) {
    return printable(
        fmt::format("{}: {}", request.file.empty() ? "Dockerfile" : request.file.native(), text));
  };
  auto plan = Planner{request}.run();
  if (!plan) return fail(plan.error().code, "{}", about_the_file(plan.error().message));
  for (std::string& warning : plan->warnings) warning = about_the_file(warning);
  return plan;
}

}  // namespace airlock::dockerfile
