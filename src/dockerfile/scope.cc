#include "dockerfile/scope.h"

#include "model/variables.h"

namespace airlock::dockerfile {

Scope Scope::global() {
  Scope scope;
  scope.is_global_ = true;
  for (const std::string side : {"BUILD", "TARGET"}) {
    scope.variables_[side + "PLATFORM"].value = "linux/amd64";
    scope.variables_[side + "OS"].value = "linux";
    scope.variables_[side + "ARCH"].value = "amd64";
    scope.variables_[side + "VARIANT"].value = "";
  }
  return scope;
}

Result<> Scope::set_argument(const std::string& name, const std::optional<Word>& word) {
  Variable& variable = variables_[name];
  if (word && !variable.is_environment) {
    TRY(variable, evaluate(*word));
  }
  return check_count();
}

Result<> Scope::set_environment(const std::vector<std::pair<std::string, Word>>& words) {
  if (words.size() > kMostVariables)
    return fail(Code::kTooLarge, "ENV sets more than {} variables", kMostVariables);
  std::map<std::string, Variable> changed;
  for (const auto& [name, word] : words) {
    TRY(changed[name], evaluate(word));
    changed[name].is_environment = true;
  }
  changed.merge(variables_);
  variables_ = std::move(changed);
  return check_count();
}

Result<> Scope::check_count() const {
  if (variables_.size() <= kMostVariables) return {};
  return fail(Code::kTooLarge, "there are more than {} variables", kMostVariables);
}

std::optional<std::string> Scope::value_of(const std::string& name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? std::nullopt : found->second.value;
}

std::optional<std::string> Scope::unknown_in(const Word& word) const {
  for (const std::string& name : word.names) {
    const auto found = variables_.find(name);
    if (found == variables_.end() ? !is_global_ : !found->second.is_known) return name;
  }
  return std::nullopt;
}

Result<Scope::Variable> Scope::evaluate(const Word& word) const {
  if (unknown_in(word)) return Variable{.is_known = false};
  TRY(std::string value, expand(word));
  return Variable{.value = std::move(value)};
}

Result<std::string> Scope::expand(const Word& word) const {
  if (const auto name = unknown_in(word)) {
    return fail(
        Code::kInvalid,
        "${0} may come from the image, whose variables cannot be used here; set it with ARG or ENV in "
        "this stage, or escape its $",
        *name);
  }
  Environment values;
  for (const std::string& name : word.names) {
    if (auto value = value_of(name)) values[name] = *std::move(value);
  }
  return expand_variables(word.text, values);
}

Result<std::string> Scope::expand(std::string_view text, char escape) const {
  TRY(const Word word, parse_word(text, escape));
  return expand(word);
}

}  // namespace airlock::dockerfile
