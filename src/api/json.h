// JSON in and out. Boost.JSON does the parsing and quoting, behind a header that is quick to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace boost::json {
class value;
}

namespace airlock::api {

// The text of one JSON value. It is valid whatever went in: bytes that are not UTF-8 become U+FFFD.
class Json {
 public:
  using Member = std::pair<std::string_view, Json>;

  Json() = default;  // null
  Json(std::string_view text);
  Json(const std::string& text) : Json{std::string_view{text}} {}
  Json(const char* text) : Json{std::string_view{text}} {}
  Json(std::same_as<bool> auto flag) : text_{flag ? "true" : "false"} {}
  template <std::integral Number>
    requires(!std::same_as<Number, bool>)
  Json(Number number) : text_{std::to_string(number)} {}
  template <typename T>
  Json(const std::optional<T>& maybe) : Json{maybe ? Json{*maybe} : Json{}} {}

  static Json object(std::initializer_list<Member> members = {});
  static Json array(std::initializer_list<Json> items = {});
  static Json base64(std::string_view bytes);
  static Json decimal(double finite);  // To two places.

  template <typename Range, typename Render = std::identity>
  static Json array_of(const Range& items, Render render = {}) {
    Json all = array();
    for (const auto& item : items) all.push(render(item));
    return all;
  }

  Json& add(std::string_view key, const Json& value);  // To an object.
  Json& push(const Json& item);                        // To an array.

  const std::string& text() const& { return text_; }
  std::string text() && { return std::move(text_); }

 private:
  std::string text_ = "null";
};

// A place in a parsed document, valid while the document lives. A member that is absent reads as null, and a
// value of another type than the one asked for reads as nothing.
class JsonView {
 public:
  enum class Type { kNull, kBoolean, kInteger, kOtherNumber, kString, kArray, kObject };

  JsonView() = default;
  explicit JsonView(const boost::json::value* value) : value_{value} {}

  Type type() const;
  explicit operator bool() const { return type() != Type::kNull; }

  JsonView operator[](std::string_view key) const;
  std::vector<JsonView> items() const;
  std::vector<std::pair<std::string_view, JsonView>> members() const;

  std::optional<bool> boolean() const;
  std::optional<int64_t> integer() const;
  std::optional<std::string_view> string() const;
  std::optional<std::string> copy_of_string() const { return std::optional<std::string>{string()}; }
  std::string text() const { return copy_of_string().value_or(""); }

  std::string json() const;  // Its text again, on one line.

  // Not JSON, but for a digest. The same for documents that differ only in spacing, escapes, the order of
  // keys and members that are null.
  std::string canonical() const;

 private:
  void append_canonical(std::string& text) const;

  const boost::json::value* value_ = nullptr;
};

class JsonDocument {
 public:
  static constexpr size_t kMaxDepth = 32;
  static constexpr size_t kMaxValues = 20'000;  // A parsed value can take twelve times the room of its text.

  static Result<JsonDocument> parse(std::string_view text);

  // With a space for each byte of a comment. Boost 1.81's own reading of them leaves the text after a bad
  // one.
  static std::string blank_comments(std::string_view text);

  // Of text that is valid JSON, comments aside: the first key that its object has had before, with its
  // quotes, as a part of `text`. A parser keeps the last value of such a key, and says nothing.
  static std::optional<std::string_view> find_repeated_key(std::string_view text);

  JsonView root() const { return JsonView{root_.get()}; }

 private:
  std::shared_ptr<const boost::json::value> root_;
};

}  // namespace airlock::api
