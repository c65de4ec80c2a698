#include <map>

#include "api/native/recipe_json.h"

namespace airlock::api::native {
namespace {

Json& add_text(Json& object, std::string_view key, std::string_view text) {
  return text.empty() ? object : object.add(key, text);
}

Json& add_flag(Json& object, std::string_view key, bool flag) {
  return flag ? object.add(key, true) : object;
}

Json spell(const recipe::OtherTemplate& other) { return Json::object({{"template", other.reference}}); }
Json spell(const recipe::Archive& archive) { return Json::object({{"archive", archive.upload}}); }
Json spell(const recipe::Packages& list) { return Json::object({{"packages", Json::array_of(list.names)}}); }
Json spell(const SnapshotId& id) { return Json::object({{"snapshot", id.text()}}); }
Json spell(const recipe::EarlierStage& stage) { return Json::object({{"stage", stage.index}}); }
Json spell(const recipe::Scratch&) { return Json::object({{"scratch", true}}); }
Json spell(const recipe::FromUpload& files) { return Json::object({{"upload", files.upload}}); }

Json spell(const ImageSource& image) {
  Json json = Json::object({{"image", image.reference}});
  if (const auto& login = image.login) {
    json.add("registry_login", Json::object({{"username", login->username}, {"password", login->password}}));
  }
  return json;
}

Json spell(const recipe::Run& run) {
  return add_text(Json::object().add("run", Json::array_of(run.argv)), "user", run.user);
}

Json spell(const recipe::Copy& copy) {
  Json json = std::visit([](const auto& from) { return spell(from); }, copy.from);
  json.add("copy", Json::array_of(copy.sources)).add("to", copy.destination);
  if (copy.mode) json.add("mode", fmt::format("{:o}", *copy.mode));
  return add_flag(add_text(json, "owner", copy.owner), "unpack", copy.unpacks_archives);
}

// An object has each key once. Of a name that is set twice, only the last word would have counted.
Json spell(const recipe::SetEnv& env) {
  std::map<std::string_view, const std::string*> last;
  for (const auto& [name, word] : env.words) last[name] = &word;
  Json words = Json::object();
  for (const auto& [name, word] : env.words) {
    if (last[name] == &word) words.add(name, word);
  }
  return Json::object({{"env", words}});
}

Json spell(const recipe::SetArgument& set) { return Json::object({{"arg", set.name}, {"value", set.word}}); }
Json spell(const recipe::SetDirectory& set) { return Json::object({{"workdir", set.word}}); }
Json spell(const recipe::OfferUser& offer) { return Json::object({{"offer_user", offer.name}}); }

Json spell(const recipe::SetUser& set) {
  return add_flag(Json::object().add("user", set.word), "create", set.creates);
}

Json step_json(const recipe::Step& step) {
  Json json = std::visit([](const auto& action) { return spell(action); }, step.action);
  return add_flag(add_text(json, "label", step.label), "force", step.force);
}

Json stage_json(const recipe::Stage& stage) {
  Json json =
      Json::object({{"from", std::visit([](const auto& source) { return spell(source); }, stage.source)},
                    {"steps", Json::array_of(stage.steps, step_json)}});
  return add_text(json, "label", stage.label);
}

}  // namespace

Json recipe_json(const Recipe& recipe) {
  Json json = Json::object({{"stages", Json::array_of(recipe.stages, stage_json)}});
  const auto add_command = [&](std::string_view key, const std::vector<std::string>& argv) {
    if (!argv.empty()) json.add(key, Json::array_of(argv));
  };
  add_command("start", recipe.startup.start);
  add_command("ready", recipe.startup.ready);
  add_command("rehearse", recipe.startup.rehearse);
  return add_flag(add_flag(json, "force", recipe.force), "pull", recipe.pull);
}

}  // namespace airlock::api::native
