// Any query, name or body of E2B's control plane is refused, or can be read without fault.
#include <cstdlib>

#include "api/e2b/names.h"
#include "api/e2b/recipes.h"
#include "api/e2b/requests.h"
#include "api/e2b/routes.h"
#include "http/url.h"
#include "model/snapshot.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace e2b = airlock::api::e2b;
  static const airlock::api::Schema create = e2b::make_routes().front().body.value();
  const std::string_view text{data, size};

  if (const auto request = airlock::http::parse_target(text)) {
    std::ignore = e2b::read_filter(*request);
    std::ignore = e2b::read_page(*request);
  }
  if (const auto name = e2b::TemplateName::parse("name", text)) {
    if (!airlock::validate_label(name->text())) std::abort();
    if (e2b::TemplateName::parse("name", name->text()).value().text() != name->text()) std::abort();
  }
  const auto document = airlock::api::JsonDocument::parse(text);
  if (document) {
    std::ignore = e2b::read_target(document->root());
    if (const auto recipe = e2b::read_recipe(document->root())) std::ignore = validate(*recipe);
  }
  if (!document || !check(create, document->root())) return 0;
  if (auto wanted = e2b::read_new_sandbox(document->root(), e2b::kUsualTimeout)) {
    wanted->spec.template_ref = "base";
    std::ignore = validate(wanted->spec);
  }
  return 0;
}
