// Requests and replies as values.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::http {

// A header, a query parameter or a parameter of a route.
struct Field {
  std::string name;
  std::string value;
  bool operator==(const Field&) const = default;
};

// In order of arrival. Names match in either case.
class Headers {
 public:
  Headers() = default;
  Headers(std::initializer_list<Field> fields) : fields_{fields} {}

  std::optional<std::string_view> get(std::string_view name) const;  // The first.
  size_t count(std::string_view name) const;

  // The items of a comma-separated header, from all of its lines.
  std::vector<std::string_view> list(std::string_view name) const;
  bool lists(std::string_view name, std::string_view item) const;  // In either case.

  void add(std::string name, std::string value);
  void set(std::string name, std::string value);  // Replaces all of that name.

  void remove(std::string_view name);  // In any spelling that is_same_variable.

  template <typename Predicate>
  void remove_if(Predicate is_unwanted) {
    std::erase_if(fields_, is_unwanted);
  }

  size_t size() const { return fields_.size(); }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

// A request as the server got it, without its body. Decoded text is any bytes but NUL: it may not be UTF-8.
struct Request {
  std::string method;
  std::string target;                 // The path and the query, as sent.
  std::string path;                   // As sent, without the query.
  std::vector<std::string> segments;  // Decoded: "/a/b%2Fc" is {"a", "b/c"}, and "/" is {""}.
  std::vector<Field> query;           // Decoded, with '+' as a space.
  Headers headers;

  std::optional<std::string_view> parameter(std::string_view name) const;  // The first in the query.
};

// Content-Length, Transfer-Encoding and Connection belong to this library, which drops a caller's.
struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

bool equal_ignoring_case(std::string_view a, std::string_view b);

// Whether two headers' names give the same variable under CGI, which also takes '_' for '-'.
bool is_same_variable(std::string_view a, std::string_view b);

// Removes those that concern one connection, and those that Connection names.
void drop_hop_headers(Headers& headers);

// Fails for a name that is not a token, and for a value with CR, LF, NUL or another control character.
// Every header is put through this before anything is written.
Result<> check_headers(const Headers& headers);

}  // namespace airlock::http
