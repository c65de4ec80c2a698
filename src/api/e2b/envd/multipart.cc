#include "api/e2b/envd/multipart.h"

#include <algorithm>
#include <cstring>

#include "api/e2b/envd/limits.h"
#include "base/text.h"
#include "http/message.h"
#include "model/egress/ascii.h"

namespace airlock::api::e2b::envd {
namespace {

constexpr size_t kMostBoundaryBytes = 70;
constexpr size_t kNowhere = std::string_view::npos;

// In linear time, whatever the bytes.
size_t search(std::string_view text, std::string_view wanted) {
  const void* const found = ::memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data();
}

// Takes `rest` up to the first of `stops`.
std::string_view take_until(std::string_view& rest, std::string_view stops) {
  const std::string_view taken = rest.substr(0, rest.find_first_of(stops));
  rest.remove_prefix(taken.size());
  return trim(taken);
}

// Python's clients double a backslash, and JavaScript's do not. So one is an escape only before another, or
// before a quote that is not the last.
Result<std::string> take_quoted(std::string_view& rest) {
  std::string text;
  const size_t last_quote = rest.rfind('"');
  for (size_t i = 1; i <= last_quote; ++i) {
    if (rest[i] == '"') {
      rest.remove_prefix(i + 1);
      return text;
    }
    if (rest[i] == '\\' && (rest[i + 1] == '\\' || (rest[i + 1] == '"' && i + 1 < last_quote))) ++i;
    text += rest[i];
  }
  return fail(Code::kInvalid, "a header has a quote that is not closed");
}

// Clients write a quote as %22, and leave a percent sign as it is. Any other escape is likelier to be meant.
std::string with_quotes(std::string_view filename) {
  std::string plain;
  for (size_t at = filename.find("%22"); at != kNowhere; at = filename.find("%22")) {
    plain.append(filename.substr(0, at)).push_back('"');
    filename.remove_prefix(at + 3);
  }
  return plain.append(filename);
}

Result<MultipartParser::Part> parse_part_head(std::string_view head) {
  MultipartParser::Part part;
  for (std::string_view line : split(head, '\n')) {
    const std::string_view name = take_until(line, ":");
    if (line.empty()) continue;
    TRY(HeaderValue value, HeaderValue::parse(line.substr(1)));
    if (http::equal_ignoring_case(name, "Content-Disposition")) {
      part = {.name = value.parameters["name"], .filename = with_quotes(value.parameters["filename"])};
    } else if (http::equal_ignoring_case(name, "Content-Transfer-Encoding") && value.kind != "binary" &&
               value.kind != "8bit" && value.kind != "7bit") {
      return fail(Code::kInvalid, "a part's Content-Transfer-Encoding must be binary");
    }
  }
  return part;
}

}  // namespace

Result<HeaderValue> HeaderValue::parse(std::string_view text) {
  HeaderValue header{.kind = egress::lowered(take_until(text, ";"))};
  while (!text.empty()) {
    text.remove_prefix(1);
    std::string name = egress::lowered(take_until(text, "=;"));
    if (!text.starts_with('=')) continue;
    text = trim(text.substr(1));
    std::string value;
    if (text.starts_with('"')) {
      TRY(value, take_quoted(text));
    }
    value += take_until(text, ";");
    header.parameters.emplace(std::move(name), std::move(value));
  }
  return header;
}

Result<MultipartParser> MultipartParser::make(std::string_view boundary) {
  if (boundary.empty() || boundary.size() > kMostBoundaryBytes) {
    return invalid_field("Content-Type",
                         fmt::format("must have a boundary of 1 to {} bytes", kMostBoundaryBytes));
  }
  return MultipartParser{fmt::format("\r\n--{}", boundary)};
}

void MultipartParser::feed(std::string_view piece) {
  if (state_ != State::kEpilogue) buffer_.erase(0, std::exchange(used_, 0)).append(piece);
}

Result<MultipartParser::Step> MultipartParser::next() {
  if (state_ == State::kPreamble) take_content();
  if (state_ == State::kContent) {
    if (const std::string_view bytes = take_content(); !bytes.empty()) return Content{bytes};
  }
  return state_ == State::kHead ? take_head() : Hungry{};
}

Result<> MultipartParser::finish() const {
  if (state_ == State::kEpilogue) return {};
  return fail(Code::kInvalid, "the multipart body ends before its closing boundary");
}

// Up to the next delimiter, or to where one may have begun.
std::string_view MultipartParser::take_content() {
  const std::string_view rest = unread();
  const size_t found = search(rest, delimiter_);
  const size_t length =
      found != kNowhere ? found : rest.size() - std::min(rest.size(), delimiter_.size() - 1);
  used_ += length;
  if (found != kNowhere) {
    used_ += delimiter_.size();
    state_ = State::kHead;
  }
  return rest.substr(0, length);
}

// What follows a delimiter: two hyphens; or the rest of its line, the headers, and an empty line.
Result<MultipartParser::Step> MultipartParser::take_head() {
  constexpr std::string_view kEmptyLine = "\r\n\r\n";
  const std::string_view rest = unread().substr(0, kMostPartHeadBytes);
  if (rest.starts_with("--")) {
    state_ = State::kEpilogue;
    return Hungry{};
  }
  const size_t end = search(rest, kEmptyLine);
  if (end == kNowhere && rest.size() < kMostPartHeadBytes) return Hungry{};
  if (end == kNowhere) {
    return fail(Code::kTooLarge, "a part's headers must be at most {} bytes", kMostPartHeadBytes);
  }
  if (!trim(rest.substr(0, rest.find('\n'))).empty()) {
    return fail(Code::kInvalid, "the multipart body has its boundary inside a part");
  }
  used_ += end + kEmptyLine.size();
  state_ = State::kContent;
  TRY(Part part, parse_part_head(rest.substr(0, end)));
  return part;
}

}  // namespace airlock::api::e2b::envd
