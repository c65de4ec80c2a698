#include "http/parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

namespace airlock::http {
namespace beast = boost::beast;

// What Beast's parsers of requests and of replies have in common, and what they have found so far.
class Parser::Machine {
 public:
  virtual ~Machine() = default;
  virtual size_t take(std::string_view bytes, beast::error_code& error) = 0;
  virtual bool take_end() = 0;

  Head head;
  std::string_view body;
  size_t header_count = 0;
  bool is_chunked = false;
  bool in_chunk = false;
  bool has_head = false;
  bool done = false;
};

namespace {

template <bool kIsRequest>
class BeastMachine final : public Parser::Machine, private beast::http::basic_parser<kIsRequest> {
 public:
  BeastMachine(size_t head_limit, bool skip_body) {
    this->header_limit(static_cast<uint32_t>(head_limit));
    this->body_limit(boost::none);
    this->skip(skip_body);
  }

  size_t take(std::string_view bytes, beast::error_code& error) override {
    return this->put(boost::asio::buffer(bytes), error);
  }

  bool take_end() override {
    beast::error_code error;
    if (has_head) this->put_eof(error);
    return done;
  }

 private:
  using Text = beast::string_view;
  using Fault = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Fault&) override {
    head = {.method = method, .target = target, .http_1_1 = version == 11};
  }

  void on_response_impl(int status, Text, int version, Fault&) override {
    head = {.status = status, .http_1_1 = version == 11};
  }

  void on_field_impl(beast::http::field, Text name, Text value, Fault&) override {
    if (!has_head && ++header_count <= kMostHeaders) head.headers.add(name, value);
  }

  void on_header_impl(Fault&) override {
    has_head = true;
    is_chunked = this->chunked();
    head.keep_alive = head.http_1_1 && this->keep_alive();
    if (const auto length = this->content_length()) head.length = *length;
    if (this->is_done()) head.length = 0;
  }

  size_t on_body_impl(Text piece, Fault&) override {
    body = piece;
    return piece.size();
  }

  void on_chunk_header_impl(uint64_t, Text, Fault&) override { in_chunk = true; }

  size_t on_chunk_body_impl(uint64_t left, Text piece, Fault&) override {
    in_chunk = left > piece.size();
    body = piece;
    return piece.size();
  }

  void on_body_init_impl(const boost::optional<uint64_t>&, Fault&) override {}
  void on_finish_impl(Fault&) override { done = true; }
};

}  // namespace

Parser::Parser(Kind kind, size_t head_limit) : kind_{kind}, head_limit_{head_limit} {
  if (kind == Kind::kRequest) {
    machine_ = std::make_unique<BeastMachine<true>>(head_limit, false);
  } else {
    machine_ = std::make_unique<BeastMachine<false>>(head_limit, kind == Kind::kReplyToHead);
  }
}

Parser::~Parser() = default;

bool Parser::has_head() const { return machine_->has_head; }
Head& Parser::head() { return machine_->head; }
bool Parser::done() const { return machine_->done; }

Result<Parser::Step> Parser::feed(std::string_view bytes) {
  const bool in_head = !has_head();
  // Beast 1.81 asserts that a last chunk which it has seen in part comes back with five bytes or more.
  const bool short_last_chunk = !in_head && !machine_->in_chunk && bytes.size() == 4 &&
                                bytes.starts_with("0\r\n") && machine_->is_chunked;
  if (bytes.empty() || short_last_chunk) return Step{};

  beast::error_code error;
  machine_->body = {};
  const size_t used = machine_->take(bytes, error);
  const bool starved = error == beast::http::error::need_more;

  // Beast's own limit starts again at each call, and does not cover chunks' size lines or trailers.
  const size_t pending = starved ? bytes.size() - used : 0;
  if (in_head) head_bytes_ += used;
  if (in_head && (head_bytes_ + pending > head_limit_ || error == beast::http::error::header_limit)) {
    return fail(Code::kTooLarge, "the headers are longer than {} bytes", head_limit_);
  }
  if (machine_->header_count > kMostHeaders) {
    return fail(Code::kTooLarge, "there are more than {} headers", kMostHeaders);
  }
  if (pending > head_limit_) return malformed("a chunk's size line or the trailers are too long");
  if (error && !starved) return malformed(error.message());
  const std::string_view lines = in_head && kind_ == Kind::kRequest ? bytes.substr(0, used) : "";
  if (lines.contains("\n ") || lines.contains("\n\t")) return malformed("a header is folded over two lines");
  if (in_head && has_head()) TRY(check_framing());
  return Step{.used = used, .body = machine_->body};
}

Result<> Parser::feed_end() {
  if (machine_->take_end()) return {};
  if (kind_ == Kind::kRequest) return fail(Code::kInvalid, "the request was cut short");
  return fail(Code::kUnavailable, "the connection closed before the reply was complete");
}

// Beast takes a request whose Transfer-Encoding it does not know to have no body. A proxy in front may not.
Result<> Parser::check_framing() const {
  const Head& head = machine_->head;
  const auto encoding = head.headers.get("Transfer-Encoding");
  if (encoding && (!head.http_1_1 || !equal_ignoring_case(*encoding, "chunked"))) {
    return malformed("the only Transfer-Encoding is chunked, in HTTP/1.1");
  }
  if (kind_ == Kind::kRequest && head.http_1_1 && head.headers.count("Host") != 1) {
    return malformed("there must be one Host header");
  }
  return {};
}

Failure Parser::malformed(std::string_view problem) const {
  if (kind_ == Kind::kRequest) return fail(Code::kInvalid, "malformed HTTP request: {}", problem);
  return fail(Code::kUnavailable, "malformed HTTP reply: {}", problem);
}

std::string_view reason_phrase(int status) {
  return beast::http::obsolete_reason(beast::http::int_to_status(static_cast<unsigned>(status)));
}

}  // namespace airlock::http
