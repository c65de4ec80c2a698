#include <fmt/format.h>

#include <algorithm>

#include "api/native/recipe_json.h"
#include "api/native/requests.h"
#include "api/native/schemas.h"
#include "api/replies.h"

namespace airlock::api::native {
namespace {

using Keys = std::vector<std::string_view>;

// One of the things that an object can be, told from the others by a member that it has.
template <typename Value>
struct Form {
  std::string_view key;
  Keys needs;
  Keys allows;
  Result<Value> (*read)(JsonView object, const std::string& field) = nullptr;
};

std::string member_of(std::string_view field, std::string_view key) {
  return field.empty() ? std::string{key} : fmt::format("{}.{}", field, key);
}

// Takes the first form that fits. A member of another form is refused, or it would be silently without
// effect.
template <typename Value>
Result<Value> read_one_of(const std::vector<Form<Value>>& forms, JsonView object, const std::string& field,
                          const Keys& common = {}) {
  const auto form = std::ranges::find_if(forms, [&](const auto& each) { return !!object[each.key]; });
  if (form == forms.end()) {
    Keys keys(forms.size());
    std::ranges::transform(forms, keys.begin(), &Form<Value>::key);
    const std::string problem = fmt::format("must have one of {}", fmt::join(keys, ", "));
    return with_detail(invalid_field(field.empty() ? "body" : field, problem), "reason", kWrongShape);
  }
  for (const auto& [key, value] : object.members()) {
    const auto lists = [&](const Keys& keys) { return std::ranges::count(keys, key) > 0; };
    if (value && key != form->key && !lists(form->needs) && !lists(form->allows) && !lists(common)) {
      return invalid_field(member_of(field, key), fmt::format("does not go with {}", form->key));
    }
  }
  for (const std::string_view key : form->needs) {
    if (!object[key])
      return with_detail(invalid_field(member_of(field, key), "is required"), "reason", kWrongShape);
  }
  return form->read(object, field);
}

// A schema's errors do not count items, and in a recipe the count is what tells them apart.
template <typename Item>
Result<std::vector<Item>> read_each(JsonView array, const std::string& field, const Schema& schema,
                                    Result<Item> (*read)(JsonView, const std::string&)) {
  std::vector<Item> items;
  for (const JsonView json : array.items()) {
    const std::string place = fmt::format("{}[{}]", field, items.size());
    TRY(check(schema, json, place));
    TRY(Item item, read(json, place));
    items.push_back(std::move(item));
  }
  return items;
}

bool is_set(JsonView flag) { return flag.boolean().value_or(false); }

std::vector<std::string> read_texts(JsonView texts) {
  if (texts.string()) return {texts.text()};
  const std::vector<JsonView> items = texts.items();
  std::vector<std::string> all(items.size());
  std::ranges::transform(items, all.begin(), &JsonView::text);
  return all;
}

std::vector<std::string> read_command(JsonView command) {
  if (command.string()) return {"/bin/sh", "-c", command.text()};
  return read_texts(command);
}

recipe::EarlierStage read_stage_index(JsonView object) {
  return {static_cast<size_t>(*object["stage"].integer())};
}

Result<recipe::Source> read_source(JsonView source, const std::string& place) {
  using Read = Result<recipe::Source>;
  using Field = const std::string&;
  static const std::vector<Form<recipe::Source>> kForms{
      {.key = "template",
       .read = [](JsonView from, Field) -> Read { return recipe::OtherTemplate{from["template"].text()}; }},
      {.key = "image",
       .allows = {"registry_login"},
       .read = [](JsonView from, Field) -> Read { return read_image(from); }},
      {.key = "archive",
       .read = [](JsonView from, Field) -> Read { return recipe::Archive{from["archive"].text()}; }},
      {.key = "packages",
       .read = [](JsonView from, Field) -> Read { return recipe::Packages{read_texts(from["packages"])}; }},
      {.key = "snapshot",
       .read = [](JsonView from, Field field) -> Read {
         const auto id = SnapshotId::parse(from["snapshot"].text());
         if (!id) return invalid_field(member_of(field, "snapshot"), id.error().message);
         return *id;
       }},
      {.key = "stage", .read = [](JsonView from, Field) -> Read { return read_stage_index(from); }},
      {.key = "scratch", .read = [](JsonView from, Field field) -> Read {
         if (!is_set(from["scratch"])) return invalid_field(member_of(field, "scratch"), "can only be true");
         return recipe::Scratch{};
       }}};
  if (!source) return recipe::OtherTemplate{"base"};
  return read_one_of(kForms, source, place);
}

Result<recipe::Action> read_copy(JsonView step, const std::string& field) {
  if (!step["upload"] == !step["stage"]) return invalid_field(field, "must have either upload or stage");
  recipe::Copy copy{.from = recipe::FromUpload{step["upload"].text()},
                    .sources = read_texts(step["copy"]),
                    .destination = step["to"].text(),
                    .owner = step["owner"].text(),
                    .unpacks_archives = is_set(step["unpack"])};
  if (step["stage"]) copy.from = read_stage_index(step);
  TRY(copy.mode, read_mode(step["mode"].copy_of_string(), member_of(field, "mode")));
  return copy;
}

Result<recipe::Action> read_env(JsonView step, const std::string&) {
  recipe::SetEnv env;
  for (const auto& [name, word] : step["env"].members()) env.words.emplace_back(name, word.text());
  return env;
}

Result<recipe::Step> read_step(JsonView json, const std::string& place) {
  using Read = Result<recipe::Action>;
  using Field = const std::string&;
  static const std::vector<Form<recipe::Action>> kForms{
      {.key = "run",
       .allows = {"user"},
       .read = [](JsonView step, Field) -> Read {
         return recipe::Run{.argv = read_command(step["run"]), .user = step["user"].text()};
       }},
      {.key = "copy",
       .needs = {"to"},
       .allows = {"upload", "stage", "owner", "mode", "unpack"},
       .read = read_copy},
      {.key = "env", .read = read_env},
      {.key = "arg",
       .needs = {"value"},
       .read = [](JsonView step, Field) -> Read {
         return recipe::SetArgument{.name = step["arg"].text(), .word = step["value"].text()};
       }},
      {.key = "workdir",
       .read = [](JsonView step, Field) -> Read { return recipe::SetDirectory{step["workdir"].text()}; }},
      {.key = "user",
       .allows = {"create"},
       .read = [](JsonView step, Field) -> Read {
         return recipe::SetUser{.word = step["user"].text(), .creates = is_set(step["create"])};
       }},
      {.key = "offer_user",
       .read = [](JsonView step, Field) -> Read { return recipe::OfferUser{step["offer_user"].text()}; }}};
  TRY(recipe::Action action, read_one_of(kForms, json, place, {"label", "force"}));
  return recipe::Step{
      .label = json["label"].text(), .action = std::move(action), .force = is_set(json["force"])};
}

Result<recipe::Stage> read_stage(JsonView json, const std::string& field) {
  static const Schema kStep = schemas::build_step();
  recipe::Stage stage{.label = json["label"].text()};
  TRY(stage.source, read_source(json["from"], member_of(field, "from")));
  TRY(stage.steps, read_each(json["steps"], member_of(field, "steps"), kStep, read_step));
  return stage;
}

Result<std::vector<recipe::Stage>> read_stages(JsonView body) {
  static const Schema kStage = schemas::build_stage();
  if (!body["stages"]) {
    TRY(recipe::Stage only, read_stage(body, ""));
    return std::vector{std::move(only)};
  }
  for (const std::string_view key : {"from", "steps"}) {
    if (body[key]) return invalid_field(key, "does not go with stages");
  }
  return read_each(body["stages"], "stages", kStage, read_stage);
}

Result<BuildRequest> read_named_build(JsonView body, const std::string&) {
  NamedBuild build{.target = {.name = body["name"].text(),
                              .tags = read_texts(body["tags"]),
                              .resources = read_resources(body["resources"])},
                   .recipe = {.startup = {.start = read_command(body["start"]),
                                          .ready = read_command(body["ready"]),
                                          .rehearse = read_command(body["rehearse"])},
                              .force = is_set(body["force"]),
                              .pull = is_set(body["pull"])}};
  TRY(build.recipe.stages, read_stages(body));
  TRY(build.recipe.network_policy, read_network_policy(body["network_policy"]));
  return build;
}

}  // namespace

Result<BuildRequest> read_build_request(JsonView body) {
  using Read = Result<BuildRequest>;
  using Field = const std::string&;
  static const std::vector<Form<BuildRequest>> kForms{
      {.key = "name",
       .allows = {"tags", "resources", "from", "steps", "stages", "start", "ready", "rehearse",
                  "network_policy", "force", "pull"},
       .read = read_named_build},
      {.key = "image",
       .allows = {"registry_login", "pull"},
       .read = [](JsonView json, Field) -> Read {
         return ImageBuild{.image = read_image(json), .pull = is_set(json["pull"])};
       }},
      {.key = "built_in",
       .read = [](JsonView json, Field) -> Read { return BuiltInBuild{json["built_in"].text()}; }}};
  return read_one_of(kForms, body, "");
}

}  // namespace airlock::api::native
