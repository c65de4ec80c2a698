// How the readers of a policy take its JSON apart. Only they include this, since Boost.JSON is slow to
// compile.
#pragma once

#include <algorithm>
#include <boost/json/value.hpp>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"
#include "model/egress/spelling.h"

namespace airlock::egress {

using Words = std::initializer_list<std::string_view>;

inline std::string listed(std::span<const std::string_view> words) {
  std::string list;
  for (const std::string_view word : words) {
    if (!word.empty()) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", word);
  }
  return list;
}

// A place in the document, which an error names. Null is the same as absent.
class Field {
 public:
  Field(const boost::json::value* value, std::string name)
      : value_{value != nullptr && !value->is_null() ? value : nullptr}, name_{std::move(name)} {}

  explicit operator bool() const { return value_ != nullptr; }
  Failure wrong(std::string_view problem) const {
    return invalid_field(name_.empty() ? "the policy" : name_, problem);
  }

  Field operator[](std::string_view key) const {
    return {is_object() ? value_->get_object().if_contains(key) : nullptr, member_of(name_, key)};
  }

  Result<> expect_object() const {
    if (is_object()) return {};
    return wrong(*this ? "must be an object" : "is required");
  }

  // A key that was misspelled would otherwise leave a rule wider than it was meant to be.
  Result<> expect_only(Words keys) const {
    TRY(expect_object());
    for (const auto& member : value_->get_object()) {
      const std::string_view key = member.key();
      if (member.value().is_null() || std::ranges::find(keys, key) != keys.end()) continue;
      return (*this)[printable(key.substr(0, kLongestShownKey))].wrong("is unknown: the keys here are " +
                                                                       listed(keys));
    }
    return {};
  }

  // The one of `keys` that is there.
  Result<std::string_view> one_of(Words keys) const {
    const auto is_there = [&](std::string_view key) { return static_cast<bool>((*this)[key]); };
    if (std::ranges::count_if(keys, is_there) != 1) return wrong("must have exactly one of " + listed(keys));
    return *std::ranges::find_if(keys, is_there);
  }

  Result<std::string_view> text() const {
    if (*this && value_->is_string()) return std::string_view{value_->get_string()};
    return wrong(*this ? "must be a string" : "is required");
  }

  template <typename T>
  Result<T> parsed(Result<T> (*parse)(std::string_view)) const {
    TRY(const std::string_view written, text());
    return blame(name_, parse(written));
  }

  // Its place in `words`.
  Result<size_t> choice(std::span<const std::string_view> words) const {
    const auto written = text();
    const auto found = written && !written->empty() ? std::ranges::find(words, *written) : words.end();
    if (found != words.end()) return static_cast<size_t>(found - words.begin());
    return wrong(fmt::format("{} one of {}", *this ? "must be" : "is required:", listed(words)));
  }

  Result<uint16_t> port() const {
    const int64_t* number = *this ? value_->if_int64() : nullptr;
    if (number == nullptr || *number < 1 || *number > 65535) return wrong("must be a number from 1 to 65535");
    return static_cast<uint16_t>(*number);
  }

  template <typename T>
  Result<std::vector<T>> list(size_t most, Result<T> (*read)(const Field&)) const {
    std::vector<T> items;
    if (!*this) return items;
    if (!value_->is_array()) return wrong("must be an array");
    if (value_->get_array().size() > most) return wrong(fmt::format("must have at most {} entries", most));
    for (const boost::json::value& value : value_->get_array()) {
      TRY(T item, read({&value, item_of(name_, items.size())}));
      items.push_back(std::move(item));
    }
    return items;
  }

  // A list that limits a rule. An empty one could be meant as nothing or as everything.
  template <typename T>
  Result<std::vector<T>> filter(size_t most, Result<T> (*read)(const Field&)) const {
    TRY(std::vector<T> items, list(most, read));
    if (*this && items.empty()) return wrong("must not be empty: leave it out to match any");
    std::vector<T> distinct;
    for (T& item : items) {
      if (std::ranges::find(distinct, item) == distinct.end()) distinct.push_back(std::move(item));
    }
    return distinct;
  }

 private:
  static constexpr size_t kLongestShownKey = 64;

  bool is_object() const { return *this && value_->is_object(); }

  const boost::json::value* value_;
  std::string name_;
};

}  // namespace airlock::egress
