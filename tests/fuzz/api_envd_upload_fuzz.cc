// A multipart body means the same however it is cut into pieces, and gzip takes all the input that it is
// given.
#include <cstdint>
#include <cstdlib>
#include <tuple>

#include "api/e2b/envd/gunzip.h"
#include "api/e2b/envd/multipart.h"

namespace {

namespace envd = airlock::api::e2b::envd;
using Parser = envd::MultipartParser;

std::string transcript(std::string_view body, size_t piece_size) {
  Parser parser = *Parser::make("b");
  std::string said;
  for (size_t at = 0;;) {
    const auto step = parser.next();
    if (!step) return said + step.error().message;
    if (const auto* part = std::get_if<Parser::Part>(&*step)) {
      said += "<" + part->name + "|" + part->filename + ">";
    } else if (const auto* content = std::get_if<Parser::Content>(&*step)) {
      said += content->bytes;
    } else if (at < body.size()) {
      parser.feed(body.substr(at, piece_size));
      at += piece_size;
    } else {
      return said + (parser.finish() ? "whole" : "cut short");
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view body{reinterpret_cast<const char*>(data), size};
  if (transcript(body, size) != transcript(body, 1 + size % 7)) std::abort();
  std::ignore = envd::HeaderValue::parse(body);

  envd::Gunzip gunzip;
  auto piece = gunzip.inflate(body);
  while (piece && !piece->empty()) piece = gunzip.inflate(body);
  if (piece && !body.empty()) std::abort();
  return 0;
}
