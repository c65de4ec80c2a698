// Names, addresses and paths as a guest sends them, and the policy suggested for a log that is made of them.
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "model/egress/compile.h"
#include "model/egress/decide.h"
#include "model/egress/suggest.h"

namespace airlock::egress {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void parse_all(std::string_view text, std::string_view prefix) {
  if (const auto name = Hostname::parse(text)) {
    require(Hostname::parse(name->text()) == name && !name->is_below(*name) && !Address::parse(text));
  }
  if (const auto address = Address::parse(text)) require(Address::parse(address->text()) == address);
  if (const auto endpoint = Endpoint::parse(text, 1))
    require(Endpoint::parse(endpoint->text(), 2) == endpoint);
  if (const auto range = Range::parse(text)) {
    require(Range::parse(range->text()).value() == *range && range->contains(range->first));
  }
  if (const auto path = RequestPath::parse(text)) {
    require(RequestPath::parse(path->text()) == path && path->may_be_under(path->text()));
    require(!path->text().contains("//") && !(path->text() + '/').contains("/../"));
    require(!path->is_surely_under(prefix) || path->may_be_under(prefix));
  }
}

void suggest_for(std::string_view host, std::string_view target, std::string_view method) {
  const std::vector<Decision> log{{.kind = Decision::Kind::kHttp,
                                   .host = std::string{host},
                                   .port = 443,
                                   .method = std::string{method},
                                   .path = std::string{target}}};
  const Document document = suggest(log);
  require(parse_document(to_json(document)).value() == document);
  const auto name = Hostname::parse(host);
  const auto path = RequestPath::parse(target);
  if (!name || !path || method == kWebSocketMethod) return;
  const Request request{.method = std::string{method}, .path = *path};
  const Query query{.traffic = Traffic::kWeb, .name = name, .port = 443, .request = request};
  require(decide({}, {.policy = compile(document)}, query).access == Access::kInspected);
}

// A host, a path, a prefix and a method, on a line each.
void try_lines(std::string_view text) {
  auto lines = split(text, '\n');
  lines.resize(4);
  parse_all(text, "/");
  parse_all(lines[0], lines[2]);
  parse_all(lines[1], lines[2]);
  suggest_for(lines[0], lines[1], lines[3]);
}

}  // namespace
}  // namespace airlock::egress

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  airlock::egress::try_lines({data, size});
  return 0;
}
