// Any body is refused, or gives a recipe that can be written and read again without change.
#include <cstdint>
#include <cstdlib>

#include "api/native/recipe_json.h"
#include "api/native/schemas.h"

namespace {

namespace api = airlock::api;
namespace native = api::native;

std::optional<airlock::Recipe> read_recipe(std::string_view text) {
  static const api::Schema kSchema = native::schemas::create_build();
  const auto document = api::JsonDocument::parse(text);
  if (!document || !check(kSchema, document->root())) return std::nullopt;
  const auto request = native::read_build_request(document->root());
  const auto* const build = request ? std::get_if<native::NamedBuild>(&*request) : nullptr;
  return build != nullptr ? std::optional{build->recipe} : std::nullopt;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto recipe = read_recipe({reinterpret_cast<const char*>(data), size});
  if (!recipe) return 0;
  std::ignore = validate(*recipe);
  const auto again = read_recipe(native::recipe_json(*recipe).add("name", "a").text());
  if (!again || native::recipe_json(*again).text() != native::recipe_json(*recipe).text()) std::abort();
  return 0;
}
