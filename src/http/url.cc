#include "http/url.h"

#include <algorithm>
#include <boost/url/decode_view.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/text.h"

namespace airlock::http {
namespace urls = boost::urls;
namespace {

Result<std::vector<Field>> parse_query(std::string text) {
  if (std::cmp_greater_equal(std::ranges::count(text, '&'), kMostQueryPairs)) {
    return fail(Code::kTooLarge, "the query has more than {} parameters", kMostQueryPairs);
  }
  std::ranges::replace(text, '+', ' ');
  std::vector<Field> fields;
  for (const std::string_view pair : split(text, '&')) {
    if (pair.empty()) continue;
    const size_t equals = std::min(pair.find('='), pair.size());
    TRY(auto name, unescape(pair.substr(0, equals)));
    TRY(auto value, unescape(pair.substr(std::min(equals + 1, pair.size()))));
    fields.push_back({.name = std::move(name), .value = std::move(value)});
  }
  return fields;
}

uint16_t usual_port(bool secure) { return secure ? 443 : 80; }

}  // namespace

std::string Url::authority() const {
  const std::string whole = endpoint.text();
  return endpoint.port == usual_port(secure) ? whole.substr(0, whole.rfind(':')) : whole;
}

std::string Url::text() const {
  return fmt::format("{}://{}{}", secure ? "https" : "http", authority(), prefix);
}

Result<Url> parse_url(std::string_view text) {
  const auto url = urls::parse_uri(text);
  const bool secure = url && url->scheme_id() == urls::scheme::https;
  // Boost 1.81's port_number() lets a number that is too large wrap round.
  const auto port = url && url->has_port() ? parse_number<uint16_t>(url->port()) : usual_port(secure);
  if (!url || (!secure && url->scheme_id() != urls::scheme::http) || url->encoded_host().empty() ||
      url->has_userinfo() || url->has_query() || url->has_fragment() || !port) {
    return fail(Code::kInvalid, "must be a URL of the form http://HOST:PORT or https://HOST:PORT");
  }
  std::string prefix{std::string_view{url->encoded_path()}};
  while (prefix.ends_with('/')) prefix.pop_back();
  return Url{.endpoint = {.host = url->host_address(), .port = *port},
             .prefix = std::move(prefix),
             .secure = secure};
}

std::string escape(std::string_view bytes) { return urls::encode(bytes, urls::unreserved_chars); }

Result<std::string> unescape(std::string_view text) {
  const auto escaped = urls::make_pct_string_view(text);
  if (!escaped) return fail(Code::kInvalid, "the request's URL has a % without two hex digits after it");
  std::string bytes = escaped->decode();
  if (bytes.contains('\0')) return fail(Code::kInvalid, "the request's URL holds a NUL");
  return bytes;
}

std::string format_query(const std::vector<Field>& parameters) {
  std::string text;
  for (const auto& [name, value] : parameters) {
    text += fmt::format("{}{}={}", text.empty() ? '?' : '&', escape(name), escape(value));
  }
  return text;
}

// Boost's own grammar would refuse characters such as | and {, which common clients leave unescaped.
Result<Request> parse_target(std::string_view target) {
  constexpr std::string_view kScheme = "http://";
  const size_t mark = std::min(target.find('?'), target.size());
  std::string_view path = target.substr(0, mark);
  if (path.starts_with(kScheme)) {
    const size_t slash = path.find('/', kScheme.size());
    path = slash == std::string_view::npos ? "/" : path.substr(slash);
  }
  if (!path.starts_with('/')) return fail(Code::kInvalid, "the request's path must start with /");
  if (std::cmp_greater(std::ranges::count(path, '/'), kMostSegments)) {
    return fail(Code::kTooLarge, "the path has more than {} segments", kMostSegments);
  }

  Request request{.path{path}};
  for (const std::string_view segment : split(path.substr(1), '/')) {
    TRY(request.segments.emplace_back(), unescape(segment));
  }
  TRY(request.query, parse_query(std::string{target.substr(std::min(mark + 1, target.size()))}));
  return request;
}

}  // namespace airlock::http
