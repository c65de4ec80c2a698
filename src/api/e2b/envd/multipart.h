// multipart/form-data, a piece at a time.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "base/result.h"

namespace airlock::api::e2b::envd {

// A header such as `form-data; name="file"`. The kind and the parameters' names are in lower case.
struct HeaderValue {
  static Result<HeaderValue> parse(std::string_view text);

  std::string kind;
  std::map<std::string, std::string> parameters;
};

// Holds at most what it was last fed, and kMostPartHeadBytes.
class MultipartParser {
 public:
  struct Hungry {};
  struct Part {
    std::string name;
    std::string filename;  // Whole, with its directories.
  };
  struct Content {
    std::string_view bytes;  // Of the latest part. Valid until the next feed().
  };
  using Step = std::variant<Hungry, Part, Content>;

  static Result<MultipartParser> make(std::string_view boundary);

  // Only once next() has given Hungry.
  void feed(std::string_view piece);
  Result<Step> next();

  // At the end of the body: fails unless the closing boundary has come.
  Result<> finish() const;

 private:
  enum class State { kPreamble, kHead, kContent, kEpilogue };

  explicit MultipartParser(std::string delimiter) : delimiter_{std::move(delimiter)} {}

  std::string_view unread() const { return std::string_view{buffer_}.substr(used_); }
  std::string_view take_content();
  Result<Step> take_head();

  std::string delimiter_;
  State state_ = State::kPreamble;
  std::string buffer_ = "\r\n";  // So that the first boundary looks like the others.
  size_t used_ = 0;
};

}  // namespace airlock::api::e2b::envd
