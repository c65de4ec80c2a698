#include "api/native/openapi.h"

#include "api/native/schemas.h"
#include "base/text.h"
#include "model/egress/ascii.h"

namespace airlock::api::native {
namespace {

using Components = std::map<std::string_view, Json>;

bool takes_attach_token(const Route& route) {
  return route.credential == Credential::kAttachToken ||
         route.credential == Credential::kAttachTokenOrFirstFrame;
}

Schema path_parameter(std::string_view name) {
  if (name == "sandbox_id") return schemas::sandbox_id();
  if (name == "operation_id") return schemas::operation_id();
  if (name == "snapshot_id") return schemas::snapshot_id();
  if (name == "session_id") return schemas::session_id();
  if (name == "build_id") return schemas::build_id();
  if (name == "key_id") return schemas::key_id();
  if (name == "key") return schemas::upload_key();
  if (name == "port") return schemas::port();
  if (name == "path") return shape::string().described("The rest of the path, slashes included.");
  return shape::string(1, name == "process_id" ? 128 : 255);
}

Json parameters_of(const Route& route, Components& components) {
  Json all = Json::array();
  const auto add = [&](std::string_view name, std::string_view in, bool required, const Schema& schema) {
    all.push(Json::object({{"name", name},
                           {"in", in},
                           {"required", required},
                           {"schema", to_json_schema(schema, components)}}));
  };
  for (const std::string_view segment : split(route.path, '/')) {
    if (!segment.starts_with('{')) continue;
    const std::string_view name = segment.substr(1, segment.find_first_of(".}") - 1);
    add(name, "path", true, path_parameter(name));
  }
  for (const Parameter& parameter : route.parameters) {
    add(parameter.name, parameter.in == Parameter::In::kQuery ? "query" : "header", parameter.required,
        parameter.schema);
  }
  return all;
}

Json json_content(const Schema& schema, Components& components) {
  return Json::object({{"application/json", Json::object({{"schema", to_json_schema(schema, components)}})}});
}

Json raw_media() {
  return Json::object({{"schema", Json::object({{"type", "string"}, {"format", "binary"}})}});
}

Json response(std::string_view description, const Json& content) {
  return Json::object({{"description", description}, {"content", content}});
}

// A service may answer with any status and any body, JSON included, so no schema holds for these.
Json forwarded_responses(const Route& route) {
  return Json::object({{"default", response("The service's reply, or else a DataPlaneError.",
                                            Json::object({{route.stream, Json::object()}}))}});
}

Json responses_of(const Route& route, Components& components) {
  if (route.forwards) return forwarded_responses(route);
  Json content = route.reply ? json_content(*route.reply, components) : Json::object();
  if (!route.stream.empty())
    content.add(route.stream, route.stream == kOctetStream ? raw_media() : Json::object());
  Json all = Json::object({{std::to_string(route.status), response("Success.", content)}});
  if (route.other_status) all.add(std::to_string(*route.other_status), response("Success.", content));
  Json error = json_content(schemas::error(), components);
  if (takes_attach_token(route)) {
    all.add("431", response("The head was refused before its path was read.", error));
    error = json_content(schemas::data_plane_error(), components);
  }
  all.add("4XX", response("The request was refused; `code` says why.", error));
  all.add("5XX", response("The server or the sandbox failed; see `retryable`.", error));
  return all;
}

Json security_of(const Route& route) {
  if (route.credential == Credential::kNone) return Json::array();
  return Json::array({Json::object({{takes_attach_token(route) ? "attachToken" : "apiKey", Json::array()}})});
}

Json operation_of(const Route& route, std::string_view id, Components& components) {
  Json operation = Json::object({{"operationId", id},
                                 {"summary", route.summary},
                                 {"security", security_of(route)},
                                 {"parameters", parameters_of(route, components)},
                                 {"responses", responses_of(route, components)}});
  if (route.credential == Credential::kApiKey) operation.add("x-role", name_of(route.role));
  if (route.body) {
    operation.add("requestBody", Json::object({{"required", route.body->required},
                                               {"content", json_content(route.body->schema, components)}}));
  }
  if (route.raw_body) {
    operation.add("requestBody", Json::object({{"content", Json::object({{kOctetStream, raw_media()}})}}));
  }
  return operation;
}

Json bearer_scheme(std::string_view description) {
  return Json::object({{"type", "http"}, {"scheme", "bearer"}, {"description", description}});
}

// OpenAPI has no way to say "any method", nor "the rest of the path".
void add_route(const Route& route, std::map<std::string, Json>& paths, Components& components) {
  std::string path{route.path};
  if (path.ends_with("...}")) path.erase(path.size() - 4, 3);
  Json& item = paths.try_emplace(path, Json::object()).first->second;
  if (route.method != http::kAnyMethod) {
    item.add(egress::lowered(route.method), operation_of(route, route.operation_id, components));
    return;
  }
  for (const std::string_view method : {"Get", "Head", "Post", "Put", "Patch", "Delete", "Options"}) {
    item.add(egress::lowered(method),
             operation_of(route, fmt::format("{}{}", route.operation_id, method), components));
  }
}

template <typename Key>
Json object_of(const std::map<Key, Json>& members) {
  Json object = Json::object();
  for (const auto& [key, value] : members) object.add(key, value);
  return object;
}

}  // namespace

Json openapi_document(std::span<const Route> routes, Coverage coverage) {
  Components components;
  std::map<std::string, Json> paths;
  for (const Route& route : routes) {
    if (coverage == Coverage::kAll || route.frozen) add_route(route, paths, components);
  }
  const Json schemes = Json::object({{"apiKey", bearer_scheme("An API key, as `airlock env` prints it.")},
                                     {"attachToken", bearer_scheme("A session's `attach.token`.")}});
  return Json::object(
      {{"openapi", "3.1.0"},
       {"info", Json::object({{"title", "Airlock"},
                              {"version", AIRLOCK_VERSION},
                              {"description", "Limits on a string's length count UTF-8 bytes."}})},
       {"paths", object_of(paths)},
       {"components", Json::object({{"schemas", object_of(components)}, {"securitySchemes", schemes}})}});
}

}  // namespace airlock::api::native
