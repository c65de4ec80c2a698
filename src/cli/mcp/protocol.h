// The Model Context Protocol as a server of tools needs it: JSON-RPC, one message on each line. No I/O.
//
// It keeps no state, so it serves both the revisions that begin with `initialize` and those in which each
// request names its version.
#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/units.h"

namespace airlock::cli::mcp {

namespace json = boost::json;

inline constexpr size_t kLongestMessage = 8 * kMiB;

// Cuts input into lines. A line past the limit is not held, and comes out as nothing, once.
class Lines {
 public:
  explicit Lines(size_t limit = kLongestMessage) : limit_{limit} {}
  std::vector<std::optional<std::string>> feed(std::string_view bytes);

 private:
  size_t limit_;
  std::string line_;
  bool skipping_ = false;
};

struct Offer {
  std::string version;
  std::string instructions;
  json::array tools;
};

struct Call {
  json::value id;
  bool is_stateless = false;
  std::string tool;  // One of the offer's.
  json::object arguments;
};

struct Cancel {
  json::value id;
};

// What a line asks for: nothing, that this reply be sent, or work.
using Step = std::variant<std::monostate, json::object, Call, Cancel>;
Step interpret(const Offer& offer, const std::optional<std::string>& line);

json::object reply_to(const Call& call, json::object result);

// A tool's results. Text is made valid UTF-8.
json::object text_result(std::initializer_list<std::string_view> blocks);
json::object data_result(json::object data);
json::object image_result(std::string_view bytes, std::string_view media_type);
json::object error_result(std::string_view message);  // For the model to read, and to put right.

}  // namespace airlock::cli::mcp
