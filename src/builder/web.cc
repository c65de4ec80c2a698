#include "builder/web.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "model/checks.h"
#include "model/egress/ascii.h"

namespace airlock::builder {
namespace {

constexpr size_t kLongestHeads = 128 * kKiB;  // With any interim ones.
constexpr std::string_view kEndOfHead = "\r\n\r\n";

Result<Reply> parse_head(std::string_view head) {
  const auto lines = split(head, '\n');
  const auto words = split(trim(lines[0]), ' ');
  const auto status =
      words.size() >= 2 && words[0].starts_with("HTTP/") ? parse_number<int>(words[1]) : std::nullopt;
  if (!status) return fail(Code::kUnavailable, "the reply is not HTTP");
  Reply reply{.status = *status};
  for (size_t index = 1; index < lines.size(); ++index) {
    const size_t colon = lines[index].find(':');
    if (colon == std::string_view::npos) continue;
    std::string& value = reply.headers[egress::lowered(lines[index].substr(0, colon))];
    value.append(value.empty() ? "" : ", ").append(trim(lines[index].substr(colon + 1)));
  }
  return reply;
}

Input body_of(std::string begun, Input rest, std::optional<uint64_t> left) {
  return [early = input_from(std::move(begun)), rest = std::move(rest),
          left]() mutable -> Result<std::string_view> {
    std::string_view piece = *early();
    if (piece.empty() && left != 0) {
      TRY(piece, rest());
    }
    if (!left) return piece;
    if (piece.empty() && *left > 0) return fail(Code::kUnavailable, "the download broke off");
    piece = piece.substr(0, *left);
    *left -= piece.size();
    return piece;
  };
}

std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

void skip(std::string_view& text, std::string_view any_of) {
  text.remove_prefix(std::min(text.find_first_not_of(any_of), text.size()));
}

std::string take_value(std::string_view& text) {
  if (!text.starts_with('"')) return std::string{take_until(text, ", \t")};
  std::string value;
  size_t at = 1;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\' && at + 1 < text.size()) ++at;
    value += text[at];
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return value;
}

}  // namespace

std::string_view Reply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view{} : found->second;
}

Result<Reply> read_reply(Input input) {
  std::string received;
  for (size_t start = 0; start <= kLongestHeads;) {
    const size_t end = received.find(kEndOfHead, start);
    if (end == std::string::npos) {
      if (received.size() > kLongestHeads) break;
      TRY(const std::string_view piece, input());
      if (piece.empty()) return fail(Code::kUnavailable, "the reply broke off");
      received += piece;
      continue;
    }
    TRY(Reply reply, parse_head(std::string_view{received}.substr(start, end - start)));
    start = end + kEndOfHead.size();
    if (reply.status / 100 == 1) continue;
    reply.body = body_of(received.substr(start), std::move(input),
                         parse_number<uint64_t>(reply.header("content-length")));
    return reply;
  }
  return fail(Code::kUnavailable, "the reply's head is too long");
}

std::optional<Challenge> Challenge::parse(std::string_view header) {
  std::map<std::string, std::map<std::string, std::string>> schemes;
  std::string scheme;
  for (skip(header, ", \t"); !header.empty(); skip(header, ", \t")) {
    std::string word = egress::lowered(take_until(header, "=, \t"));
    skip(header, " \t");
    if (header.starts_with('=')) {
      skip(header, "= \t");
      schemes[scheme].emplace(std::move(word), take_value(header));
    } else {
      schemes[scheme = std::move(word)];
    }
  }
  if (schemes.contains("bearer")) return {{.scheme = Scheme::kBearer, .parameters = schemes["bearer"]}};
  if (schemes.contains("basic")) return {{.scheme = Scheme::kBasic, .parameters = schemes["basic"]}};
  return std::nullopt;
}

std::string escape_for_query(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_plain = is_word(c) || c == '-' || c == '.';
    escaped += is_plain ? std::string{c} : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

}  // namespace airlock::builder
