// A policy's short forms, one on each line. The server must take whatever document they make and the client
// passes.
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>

#include "base/text.h"
#include "model/egress/shorthand.h"

namespace airlock::egress {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void add_all(std::string_view text) {
  Document document;
  for (const std::string_view line : split(text, '\n')) {
    std::ignore = parse_target(line);
    if (line.starts_with('!')) {
      std::ignore = add_deny(document, line.substr(1));
    } else if (!add_secret(document, line)) {
      std::ignore = add_allow(document, line);
    }
  }
  if (check_document(document)) require(parse_document(to_json(document)).value() == document);
  for (const Allowance& allowance : document.allow) {
    for (const std::string& rule : to_shorthand(allowance)) {
      Document again;
      require(add_allow(again, rule) && to_shorthand(again.allow.at(0)).at(0) == rule);
    }
  }
}

}  // namespace
}  // namespace airlock::egress

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  airlock::egress::add_all({data, size});
  return 0;
}
