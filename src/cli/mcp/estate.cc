#include "cli/mcp/estate.h"

#include <algorithm>

#include "base/crypto.h"
#include "cli/client/builds.h"
#include "cli/client/sandboxes.h"

namespace airlock::cli::mcp {
namespace {

constexpr const char* kLabelKey = "mcp";
constexpr size_t kLongestName = 64;

Result<> check_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_plain)) return {};
  return fail(Code::kInvalid, "a name is 1 to {} letters, digits, '-', '_' and '.'", kLongestName);
}

template <typename Map>
std::string names_in(const Map& map) {
  std::string names;
  for (const auto& [name, _] : map) names += (names.empty() ? "" : ", ") + name;
  return names.empty() ? "none" : names;
}

std::string deletion_of(std::string_view sandbox_id) { return sandbox_path(sandbox_id) + "?wait=0"; }

}  // namespace

Estate::Estate(ApiClient& api, Terms terms)
    : api_{api}, terms_{std::move(terms)}, label_{to_hex(random_bytes(4))} {
  if (terms_.lent) held_[kFirstSandbox] = std::make_shared<Holding>(Holding{.id = *terms_.lent});
}

Result<Estate::Held> Estate::look_up(const std::string& name) const {
  TRY(check_name(name));
  if (const auto found = held_.find(name); found != held_.end()) return found->second;
  return fail(Code::kNotFound, "there is no sandbox {}; you have: {}", name, names_in(held_));
}

Result<> Estate::check_open() const {
  if (closed_) return fail(Code::kUnavailable, "the session is ending");
  return {};
}

Result<> Estate::check_room_for(const std::string& name) const {
  TRY(check_open());
  TRY(check_name(name));
  if (held_.contains(name)) return fail(Code::kAlreadyExists, "there is a sandbox {} already", name);
  if (held_.size() < terms_.most_sandboxes) return {};
  return fail(Code::kExhausted, "you may have {} sandboxes; delete one of: {}", terms_.most_sandboxes,
              names_in(held_));
}

// Never the agent's word alone, or it could take the name by which a person means something else.
std::string Estate::shown_as(const std::string& name) const { return fmt::format("mcp-{}-{}", label_, name); }

json::object Estate::labelled(json::object body, const std::string& name) const {
  if (!body["metadata"].is_object()) body["metadata"].emplace_object();
  body["metadata"].as_object()[kLabelKey] = label_;
  body["name"] = shown_as(name);
  return body;
}

Task<Result<>> Estate::discard(std::string path) {
  const auto gone = co_await api_.call("DELETE", path);
  if (!gone && gone.error().code != Code::kNotFound) co_return Failure{gone.error()};
  made_.erase(path);
  co_return Result<>{};
}

Task<Result<>> Estate::make(std::string name) {
  CO_TRY(check_room_for(name));
  CO_TRY(const json::value handle,
         co_await post_once_built(api_, "/v1/sandboxes?wait=0", labelled(terms_.create, name)));
  const std::string id = text_of(field(handle, "sandbox_id"));
  made_.insert(deletion_of(id));
  if (const auto made = co_await finish_operation(api_, handle); !made) {
    std::ignore = co_await discard(deletion_of(id));
    co_return while_doing("create the sandbox", made.error());
  }
  held_[name] = std::make_shared<Holding>(Holding{.id = id});
  co_return Result<>{};
}

Task<Result<Estate::Held>> Estate::find(std::string name) {
  if (name == kFirstSandbox && !held_.contains(name)) {
    const auto lock = co_await changing_.lock();
    if (!held_.contains(name)) CO_TRY(co_await make(name));
  }
  co_return look_up(name);
}

Task<Result<>> Estate::create(std::string name) {
  const auto lock = co_await changing_.lock();
  co_return co_await make(std::move(name));
}

Task<Result<>> Estate::fork(std::string parent, std::string name) {
  CO_TRY(const Held source, co_await find(std::move(parent)));
  const auto lock = co_await changing_.lock();
  CO_TRY(check_room_for(name));
  // The child has its parent's network policy as that is now, so one that a person has narrowed stays so.
  json::object body;
  for (const char* timer : {"auto_lifecycle", "idle_timeout", "idle_action", "max_lifetime"}) {
    if (const json::value* const value = terms_.create.if_contains(timer)) body[timer] = *value;
  }
  body = labelled(std::move(body), name);
  const http::Field named{.name = "name", .value = text_of(body["name"])};
  const auto operation = co_await perform(api_, source->id, "fork", std::move(body));
  if (!operation) {
    CO_TRY(const json::array failed, co_await list_sandboxes(api_, std::vector(1, named)));
    for (const json::value& child : failed) {
      if (field(child, "state") == "failed")
        std::ignore = co_await discard(deletion_of(text_of(field(child, "id"))));
    }
    co_return Failure{operation.error()};
  }
  const auto children = items_of(field(field(*operation, "result"), "results"));
  if (children.empty()) co_return fail(Code::kUnavailable, "the server's reply names no child");
  const std::string id = text_of(field(children[0], "sandbox_id"));
  made_.insert(deletion_of(id));
  held_[name] = std::make_shared<Holding>(Holding{.id = id});
  co_return Result<>{};
}

Task<Result<>> Estate::remove(std::string name) {
  const auto lock = co_await changing_.lock();
  CO_TRY(const Held held, look_up(name));
  if (held->id == terms_.lent) co_return fail(Code::kForbidden, "{} was lent to you, and stays", name);
  const auto deleted = co_await perform(api_, held->id, "delete");
  if (!deleted && deleted.error().code != Code::kNotFound) co_return Failure{deleted.error()};
  made_.erase(deletion_of(held->id));
  for (const auto& [_, snapshot] : held->checkpoints) CO_TRY(co_await discard(snapshot_path(snapshot)));
  held_.erase(name);
  co_return Result<>{};
}

Task<Result<>> Estate::checkpoint(std::string sandbox, std::string name) {
  CO_TRY(check_name(name));
  CO_TRY(co_await find(sandbox));
  const auto lock = co_await changing_.lock();
  CO_TRY(check_open());
  CO_TRY(const Held held, look_up(sandbox));
  if (!held->checkpoints.contains(name) && held->checkpoints.size() >= kMostCheckpoints) {
    co_return fail(Code::kExhausted, "a sandbox may have {} checkpoints; replace one of: {}",
                   kMostCheckpoints, names_in(held->checkpoints));
  }
  json::object body;
  body["label"] = shown_as(name);
  CO_TRY(const json::value operation, co_await perform(api_, held->id, "checkpoint", std::move(body)));
  const std::string snapshot = text_of(field(field(operation, "result"), "snapshot_id"));
  made_.insert(snapshot_path(snapshot));
  const std::string replaced = std::exchange(held->checkpoints[name], snapshot);
  co_return replaced.empty() ? Result<>{} : co_await discard(snapshot_path(replaced));
}

Task<Result<>> Estate::roll_back(std::string sandbox, std::string name) {
  CO_TRY(check_name(name));
  const auto lock = co_await changing_.lock();
  CO_TRY(const Held held, look_up(sandbox));
  if (!held->checkpoints.contains(name)) {
    co_return fail(Code::kNotFound, "{} has no checkpoint {}; it has: {}", sandbox, name,
                   names_in(held->checkpoints));
  }
  json::object body;
  body["snapshot_name"] = held->checkpoints[name];
  CO_TRY(co_await perform(api_, held->id, "rollback", std::move(body)));
  co_return Result<>{};
}

// It takes no lock, and waits for no operation: a client allows its servers only seconds to end.
Task<Result<>> Estate::clear() {
  closed_ = true;
  const Words paths{made_.begin(), made_.end()};
  Result<> outcome;
  for (const std::string& path : paths) {
    if (auto gone = co_await discard(path); !gone) outcome = std::move(gone);
  }
  co_return outcome;
}

}  // namespace airlock::cli::mcp
