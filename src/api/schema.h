// The shape of a JSON value. One description both checks a request and becomes its part of the OpenAPI
// document, so the two cannot drift apart.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/json.h"

namespace airlock::api {

inline constexpr std::string_view kWrongShape = "wrong_shape";

struct Property;

struct Schema {
  // A map is an object with any keys. A scalar is a string, an integer or a boolean.
  enum class Type { kAny, kBoolean, kInteger, kString, kScalar, kArray, kMap, kObject };

  // Modifiers, each giving a copy.
  Schema or_null() const;
  Schema named(std::string_view component) const;
  Schema described(std::string_view words) const;
  Schema with_keys(Schema string) const;
  Schema closed() const;  // An object with no other members.
  Schema or_one() const;  // An array of strings, or a string in its place.

  // Documents a form that the field's own parser enforces.
  Schema matching(std::string_view expression) const;

  // Likewise for the whole of a value, whose parser can name the very item at fault.
  Schema left_to_its_parser() const;

  Type type = Type::kAny;
  bool nullable = false;
  bool is_checked = true;
  bool is_closed = false;
  bool takes_one = false;
  std::optional<int64_t> least;  // Of an integer's value, a string's bytes, or the number of entries.
  std::optional<int64_t> most;
  std::string_view name;
  std::string_view description;
  std::string_view format;
  std::string_view pattern;
  std::vector<std::string_view> choices;
  std::shared_ptr<const Schema> keys;     // Of a map.
  std::shared_ptr<const Schema> element;  // Of an array or a map.
  std::vector<Property> properties;       // Of an object, which may have others unless it is closed.
};

struct Property {
  std::string_view name;
  Schema schema;
  bool required = true;
};

namespace shape {

Schema any();
Schema boolean();
Schema integer();
Schema integer(int64_t least, int64_t most);
Schema string();
Schema string(int64_t least_bytes, int64_t most_bytes);  // Without NUL.
Schema scalar(int64_t most_bytes);
Schema time();
Schema one_of(std::vector<std::string_view> choices);
Schema array(Schema element);
Schema array(Schema element, int64_t least, int64_t most);
Schema map(Schema element, std::optional<int64_t> most = std::nullopt);
Schema object(std::vector<Property> properties);

// May be absent or null.
Property maybe(std::string_view name, const Schema& schema);

}  // namespace shape

// The first way in which `value` does not fit, with the detail `field`. A field that is missing or of the
// wrong type also has the reason kWrongShape.
Result<> check(const Schema& schema, JsonView value);

// Of a part of a body, which `field` names.
Result<> check(const Schema& schema, JsonView value, std::string_view field);

// The same for a value in a query string or a header.
Result<> check_parameter(const Schema& schema, std::string_view name, std::string_view text);

// As JSON Schema 2020-12. A named schema goes into `components`, and a reference takes its place.
Json to_json_schema(const Schema& schema, std::map<std::string_view, Json>& components);

}  // namespace airlock::api
