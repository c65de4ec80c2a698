// Finds the row of a route table that a request is for.
#pragma once

#include <span>

#include "http/message.h"

namespace airlock::http {

inline constexpr std::string_view kAnyMethod = "*";

struct Match {
  std::optional<size_t> route;  // Its place in the table.
  std::vector<Field> parameters;
  std::string allow;  // With no route: the Allow header of a 405, or empty for a 404.

  std::string_view parameter(std::string_view name) const;  // Empty if the pattern has none of that name.
};

// A segment of a pattern is `text`, `{name}`, `{name}:text` or `{name}:{verb}`; a parameter is never empty.
// The last may be `{name...}`, which fits one segment or more, and gives no parameter.
// The most specific pattern that fits the path is chosen first, whatever the order of the table, and the
// method after that. So with `{id}` and `{id}:pause`, GET of "a:pause" is a 405. GET also serves HEAD.
class Router {
 public:
  void add(std::string_view method, std::string_view pattern);  // Routes count from 0.
  Match match(std::string_view method, std::span<const std::string> segments) const;

 private:
  struct Route {
    std::string method;
    std::vector<std::string> segments;
    std::vector<int> specificity;
  };

  std::vector<Route> routes_;
};

}  // namespace airlock::http
