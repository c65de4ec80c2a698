#include "gateway/http1_exchange.h"

#include "gateway/upstream_proxy.h"

namespace airlock::gateway {
namespace {

std::string status_line(int status) {
  return fmt::format("HTTP/1.1 {} {}", status, http::reason_phrase(status));
}

}  // namespace

Allowed<> Exchange::take_head() {
  http::Head& sent = parser.head();
  if (sent.headers.count("Host") > 1)
    return std::unexpected{Denial::malformed("there must be one Host header")};
  head = {.method = sent.method, .target = std::move(sent.target), .has_body = !parser.done()};
  head.is_websocket = head.method == "GET" && sent.headers.lists("Connection", "upgrade") &&
                      sent.headers.lists("Upgrade", "websocket");
  if (const auto host = sent.headers.get("Host")) head.authority = *host;
  states_length = sent.headers.count("Content-Length") > 0;
  head.headers = std::move(sent.headers);
  drop_hop_headers(head.headers);
  head.headers.remove_if(
      [](const http::Field& field) { return http::equal_ignoring_case(field.name, "Host"); });

  // An origin that ignores such a body would take it for the next request, which nobody has judged.
  const bool expects_body = head.method == "POST" || head.method == "PUT" || head.method == "PATCH";
  is_last = !sent.keep_alive || (head.has_body && !expects_body);
  return {};
}

std::string Exchange::format_request(const egress::Proxy* proxy) {
  const http::Head& sent = parser.head();
  http::Headers& headers = head.headers;
  if (is_chunked()) headers.add("Transfer-Encoding", "chunked");
  if (!is_chunked() && states_length) headers.add("Content-Length", std::to_string(*sent.length));
  if (head.is_websocket) headers.add("Upgrade", "websocket");
  if (head.is_websocket || is_last) headers.add("Connection", head.is_websocket ? "Upgrade" : "close");
  if (proxy != nullptr) {
    head.target.insert(0, "http://" + authority_of(ticket.destination));
    if (const std::string& authorization = proxy->authorization; !authorization.empty()) {
      headers.add("Proxy-Authorization", authorization);
      // A proxy may quote the request, in an error or for a TRACE. Padding is what it would escape.
      const std::string token = authorization.substr(authorization.find(' ') + 1);
      ticket.masker = Masker{{token.substr(0, token.find('='))}};
    }
  }
  // The version is the gateway's own, whatever the guest's: some origins refuse HTTP/1.0.
  return format_head(fmt::format("{} {} HTTP/1.1\r\nHost: {}", head.method, head.target, *head.authority),
                     headers);
}

Result<Reply> Reply::to(Exchange& exchange, http::Parser& parser) {
  http::Head& sent = parser.head();
  http::Headers& headers = sent.headers;
  Reply reply;
  if (sent.status / 100 == 1) reply.kind = sent.status == 101 ? Kind::kUpgrade : Kind::kInterim;
  if (reply.kind == Kind::kUpgrade &&
      !(exchange.head.is_websocket && headers.lists("Upgrade", "websocket"))) {
    return fail(Code::kUnavailable, "it switched to a protocol that was not asked for");
  }
  reply.is_chunked =
      !parser.done() && headers.count("Transfer-Encoding") > 0 && exchange.parser.head().http_1_1;
  reply.ends_by_closing = !parser.done() && !sent.length && !reply.is_chunked;
  reply.is_last =
      reply.kind == Kind::kFinal && (exchange.is_last || !sent.keep_alive || reply.ends_by_closing);

  // Without a body, it is the length that one would have had.
  std::string length{headers.get("Content-Length").value_or("")};
  if (!parser.done() && sent.length) length = std::to_string(*sent.length);
  drop_hop_headers(headers);
  if (!length.empty()) headers.add("Content-Length", std::move(length));
  if (reply.is_chunked) headers.add("Transfer-Encoding", "chunked");
  if (reply.is_last) headers.add("Connection", "close");
  if (reply.kind == Kind::kUpgrade) {
    headers.add("Upgrade", "websocket");
    headers.add("Connection", "Upgrade");
  }
  reply.head = format_head(status_line(sent.status), headers);
  exchange.ticket.masker.mask(reply.head);
  return reply;
}

std::string format_last_reply(http::Response reply, bool without_body) {
  reply.headers.add("content-length", std::to_string(reply.body.size()));
  reply.headers.add("connection", "close");
  return format_head(status_line(reply.status), reply.headers) + (without_body ? "" : reply.body);
}

}  // namespace airlock::gateway
