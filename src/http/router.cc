#include "http/router.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::http {
namespace {

bool is_parameter(std::string_view part) { return part.starts_with('{'); }

int specificity_of(std::string_view pattern) {
  if (!is_parameter(pattern)) return 3;
  if (!pattern.ends_with('}')) return 2;
  return pattern.contains(':') ? 1 : 0;
}

bool fit_part(std::string_view pattern, std::string_view text, std::vector<Field>& parameters) {
  if (!is_parameter(pattern)) return pattern == text;
  parameters.push_back({.name{pattern.substr(1, pattern.size() - 2)}, .value{text}});
  return !text.empty();
}

bool fit_segment(std::string_view pattern, std::string_view text, std::vector<Field>& parameters) {
  if (!is_parameter(pattern) || !pattern.contains(':')) return fit_part(pattern, text, parameters);
  const size_t in_pattern = pattern.find(':');
  const size_t in_text = text.rfind(':');
  return in_text != std::string_view::npos &&
         fit_part(pattern.substr(0, in_pattern), text.substr(0, in_text), parameters) &&
         fit_part(pattern.substr(in_pattern + 1), text.substr(in_text + 1), parameters);
}

std::optional<std::vector<Field>> fit(std::span<const std::string> pattern,
                                      std::span<const std::string> path) {
  if (pattern.back().ends_with("...}") && path.size() >= pattern.size()) {
    pattern = pattern.first(pattern.size() - 1);
    path = path.first(pattern.size());
  }
  if (pattern.size() != path.size()) return std::nullopt;
  std::vector<Field> parameters;
  for (size_t i = 0; i < path.size(); ++i) {
    if (!fit_segment(pattern[i], path[i], parameters)) return std::nullopt;
  }
  return parameters;
}

}  // namespace

std::string_view Match::parameter(std::string_view name) const {
  const auto found = std::ranges::find(parameters, name, &Field::name);
  return found == parameters.end() ? std::string_view{} : found->value;
}

void Router::add(std::string_view method, std::string_view pattern) {
  Route route{.method{method}};
  for (const std::string_view segment : split(pattern.substr(1), '/')) {
    route.segments.emplace_back(segment);
    route.specificity.push_back(specificity_of(segment));
  }
  routes_.push_back(std::move(route));
}

Match Router::match(std::string_view method, std::span<const std::string> segments) const {
  std::vector<int> best;
  Match match;
  for (size_t i = 0; i < routes_.size(); ++i) {
    const Route& route = routes_[i];
    auto parameters = fit(route.segments, segments);
    if (!parameters || route.specificity < best) continue;
    if (route.specificity > best) match = {};
    best = route.specificity;
    if (route.method == method || route.method == kAnyMethod ||
        (method == "HEAD" && route.method == "GET" && !match.route)) {
      match.route = i;
      match.parameters = *std::move(parameters);
    }
    if (!match.allow.empty()) match.allow += ", ";
    match.allow += route.method == "GET" ? "GET, HEAD" : route.method;
  }
  if (match.route) match.allow.clear();
  return match;
}

}  // namespace airlock::http
