#include "api/schema.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/replies.h"
#include "base/text.h"

namespace airlock::api {
namespace {

using Type = Schema::Type;

// Where a value is. Errors name the whole of it in words, and the field alone for programs.
struct Place {
  std::string field;  // "resources.vcpu", or "env" for anything inside that map.
  std::string words;

  Place member(std::string_view name) const {
    if (field.empty()) return {.field = std::string{name}, .words = std::string{name}};
    return {.field = fmt::format("{}.{}", field, name), .words = fmt::format("{}.{}", words, name)};
  }
  Place part(std::string_view which) const {
    return {.field = field, .words = fmt::format("each {} of {}", which, words)};
  }
};

Failure breaks_rule(const Place& place, std::string_view problem) {
  Failure failure = invalid_field(place.field.empty() ? "body" : place.field, problem);
  failure.error().message = fmt::format("{} {}", place.words, problem);
  return failure;
}

Failure wrong_shape(const Place& place, std::string_view problem) {
  return with_detail(breaks_rule(place, problem), "reason", kWrongShape);
}

Result<> check_size(const Schema& schema, size_t size, std::string_view unit, const Place& place) {
  if (schema.least && std::cmp_less(size, *schema.least)) {
    return breaks_rule(place, *schema.least == 1
                                  ? "must not be empty"
                                  : fmt::format("must have at least {} {}", *schema.least, unit));
  }
  if (schema.most && std::cmp_greater(size, *schema.most)) {
    return breaks_rule(place, fmt::format("must have at most {} {}", *schema.most, unit));
  }
  return {};
}

Result<> check_string(const Schema& schema, std::string_view text, const Place& place) {
  TRY(check_size(schema, text.size(), "bytes", place));
  if (schema.most && text.contains('\0')) return breaks_rule(place, "must not contain NUL");
  if (!schema.choices.empty() && std::ranges::find(schema.choices, text) == schema.choices.end()) {
    return breaks_rule(place, fmt::format("must be one of {}", fmt::join(schema.choices, ", ")));
  }
  return {};
}

Result<> check_integer(const Schema& schema, int64_t number, const Place& place) {
  if (!schema.least || (number >= *schema.least && number <= *schema.most)) return {};
  return breaks_rule(place, fmt::format("must be from {} to {}", *schema.least, *schema.most));
}

Result<> check_at(const Schema& schema, JsonView value, const Place& place);

Result<> check_array(const Schema& schema, const std::vector<JsonView>& items, const Place& place) {
  TRY(check_size(schema, items.size(), "items", place));
  const Place inside = place.part("item");
  for (const JsonView item : items) TRY(check_at(*schema.element, item, inside));
  return {};
}

Result<> check_map(const Schema& schema, JsonView map, const Place& place) {
  const auto members = map.members();
  TRY(check_size(schema, members.size(), "entries", place));
  for (const auto& [key, value] : members) {
    if (schema.keys) TRY(check_string(*schema.keys, key, place.part("key")));
    TRY(check_at(*schema.element, value, place.part("value")));
  }
  return {};
}

Result<> check_no_others(const Schema& schema, JsonView object, const Place& place) {
  constexpr size_t kLongestKeyShown = 64;
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(schema.properties, key, &Property::name) == 0)
      return breaks_rule(place.member(key.substr(0, kLongestKeyShown)), "is not a known field");
  }
  return {};
}

Result<> check_object(const Schema& schema, JsonView object, const Place& place) {
  if (schema.is_closed) TRY(check_no_others(schema, object, place));
  for (const Property& property : schema.properties) {
    const JsonView value = object[property.name];
    if (!value && property.schema.nullable) continue;
    if (!value) return wrong_shape(place.member(property.name), "is required");
    TRY(check_at(property.schema, value, place.member(property.name)));
  }
  return {};
}

Result<> check_at(const Schema& schema, JsonView value, const Place& place) {
  if (!schema.is_checked) return {};
  const bool is_object = value.type() == JsonView::Type::kObject;
  switch (schema.type) {
    case Type::kAny:
      return {};
    case Type::kBoolean:
      if (value.boolean()) return {};
      return wrong_shape(place, "must be true or false");
    case Type::kInteger:
      if (const auto number = value.integer()) return check_integer(schema, *number, place);
      return wrong_shape(place, "must be a 64-bit integer");
    case Type::kString:
      if (const auto text = value.string()) return check_string(schema, *text, place);
      return wrong_shape(place, "must be a string");
    case Type::kScalar:
      if (const auto text = value.string()) return check_string(schema, *text, place);
      if (value.integer() || value.boolean()) return {};
      return wrong_shape(place, "must be a string, a 64-bit integer or a boolean");
    case Type::kArray:
      if (value.type() == JsonView::Type::kArray) return check_array(schema, value.items(), place);
      if (schema.takes_one && value.string()) return check_at(*schema.element, value, place);
      return wrong_shape(place, schema.takes_one ? "must be a string or an array" : "must be an array");
    case Type::kMap:
      return is_object ? check_map(schema, value, place) : wrong_shape(place, "must be an object");
    case Type::kObject:
      return is_object ? check_object(schema, value, place) : wrong_shape(place, "must be an object");
  }
  std::unreachable();
}

// JSON Schema's words for a type and for its two bounds.
struct Keywords {
  std::vector<std::string_view> types;
  std::string_view least;
  std::string_view most;
};

Keywords keywords_for(Type type) {
  switch (type) {
    case Type::kAny:
      return {};
    case Type::kBoolean:
      return {.types = {"boolean"}};
    case Type::kInteger:
      return {.types = {"integer"}, .least = "minimum", .most = "maximum"};
    case Type::kString:
      return {.types = {"string"}, .least = "minLength", .most = "maxLength"};
    case Type::kScalar:
      return {.types = {"string", "integer", "boolean"}, .least = "minLength", .most = "maxLength"};
    case Type::kArray:
      return {.types = {"array"}, .least = "minItems", .most = "maxItems"};
    case Type::kMap:
    case Type::kObject:
      return {.types = {"object"}, .least = "minProperties", .most = "maxProperties"};
  }
  std::unreachable();
}

void add_properties(Json& json, const Schema& schema, std::map<std::string_view, Json>& components) {
  Json properties = Json::object();
  Json required = Json::array();
  for (const Property& property : schema.properties) {
    properties.add(property.name, to_json_schema(property.schema, components));
    if (property.required) required.push(property.name);
  }
  json.add("properties", properties).add("required", required);
  if (schema.is_closed) json.add("additionalProperties", false);
}

Json spell_out(const Schema& schema, std::map<std::string_view, Json>& components) {
  Keywords words = keywords_for(schema.type);
  if (schema.takes_one) words.types.emplace_back("string");
  if (schema.nullable && !words.types.empty()) words.types.emplace_back("null");
  Json json = Json::object();
  if (words.types.size() == 1) json.add("type", words.types.front());
  if (words.types.size() > 1) json.add("type", Json::array_of(words.types));
  if (!schema.description.empty()) json.add("description", schema.description);
  if (!schema.format.empty()) json.add("format", schema.format);
  if (!schema.pattern.empty()) json.add("pattern", schema.pattern);
  if (schema.least) json.add(words.least, schema.least);
  if (schema.most) json.add(words.most, schema.most);
  if (!schema.choices.empty()) {
    Json choices = Json::array_of(schema.choices);
    json.add("enum", schema.nullable ? choices.push({}) : choices);
  }
  if (schema.keys) json.add("propertyNames", to_json_schema(*schema.keys, components));
  if (schema.element) {
    json.add(schema.type == Type::kArray ? "items" : "additionalProperties",
             to_json_schema(*schema.element, components));
  }
  if (!schema.properties.empty()) add_properties(json, schema, components);
  return json;
}

template <typename Member, typename Value>
Schema with(Schema schema, Member Schema::* member, Value value) {
  schema.*member = std::move(value);
  return schema;
}

std::shared_ptr<const Schema> share(Schema schema) { return std::make_shared<Schema>(std::move(schema)); }

constexpr std::string_view kNoNul = "^[^\\x00]*$";

}  // namespace

Schema Schema::or_null() const { return with(*this, &Schema::nullable, true); }
Schema Schema::named(std::string_view component) const { return with(*this, &Schema::name, component); }
Schema Schema::described(std::string_view words) const { return with(*this, &Schema::description, words); }
Schema Schema::with_keys(Schema string) const { return with(*this, &Schema::keys, share(std::move(string))); }
Schema Schema::closed() const { return with(*this, &Schema::is_closed, true); }
Schema Schema::or_one() const { return with(*this, &Schema::takes_one, true); }
Schema Schema::matching(std::string_view expression) const {
  return with(*this, &Schema::pattern, expression);
}
Schema Schema::left_to_its_parser() const { return with(*this, &Schema::is_checked, false); }

namespace shape {

Schema any() { return {.nullable = true}; }
Schema boolean() { return {.type = Type::kBoolean}; }
Schema integer() { return {.type = Type::kInteger}; }
Schema integer(int64_t least, int64_t most) { return {.type = Type::kInteger, .least = least, .most = most}; }
Schema string() { return {.type = Type::kString}; }
Schema string(int64_t least_bytes, int64_t most_bytes) {
  return {.type = Type::kString, .least = least_bytes, .most = most_bytes, .pattern = kNoNul};
}
Schema scalar(int64_t most_bytes) { return {.type = Type::kScalar, .most = most_bytes, .pattern = kNoNul}; }
Schema time() { return {.type = Type::kString, .format = "date-time"}; }
Schema one_of(std::vector<std::string_view> choices) {
  return {.type = Type::kString, .choices = std::move(choices)};
}
Schema array(Schema element) { return {.type = Type::kArray, .element = share(std::move(element))}; }
Schema array(Schema element, int64_t least, int64_t most) {
  return {.type = Type::kArray, .least = least, .most = most, .element = share(std::move(element))};
}
Schema map(Schema element, std::optional<int64_t> most) {
  return {.type = Type::kMap, .most = most, .element = share(std::move(element))};
}
Schema object(std::vector<Property> properties) {
  return {.type = Type::kObject, .properties = std::move(properties)};
}
Property maybe(std::string_view name, const Schema& schema) {
  return {.name = name, .schema = schema.or_null(), .required = false};
}

}  // namespace shape

Result<> check(const Schema& schema, JsonView value) {
  return check_at(schema, value, {.words = "the body"});
}

Result<> check(const Schema& schema, JsonView value, std::string_view field) {
  return check_at(schema, value, Place{}.member(field));
}

Result<> check_parameter(const Schema& schema, std::string_view name, std::string_view text) {
  const Place place = Place{}.member(name);
  if (schema.type == Type::kArray) return check_string(*schema.element, text, place);
  if (schema.type == Type::kBoolean) return check_string(shape::one_of({"true", "false"}), text, place);
  if (schema.type != Type::kInteger) return check_string(schema, text, place);
  if (const auto number = parse_number<int64_t>(text)) return check_integer(schema, *number, place);
  return breaks_rule(place, "must be a 64-bit integer");
}

Json to_json_schema(const Schema& schema, std::map<std::string_view, Json>& components) {
  if (schema.name.empty()) return spell_out(schema, components);
  if (!components.contains(schema.name)) {
    Json spelled = spell_out(with(schema, &Schema::nullable, false), components);
    components.emplace(schema.name, std::move(spelled));
  }
  Json reference = Json::object({{"$ref", fmt::format("#/components/schemas/{}", schema.name)}});
  if (!schema.nullable) return reference;
  return Json::object({{"anyOf", Json::array({reference, Json::object({{"type", "null"}})})}});
}

}  // namespace airlock::api
