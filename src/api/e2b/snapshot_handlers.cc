// E2B's snapshots are checkpoints. One that has a name has "name:tag" as its label, and the newest with a
// label is the one that the name means. Any can also be named by its id.
#include "api/e2b/errors.h"
#include "api/e2b/handlers.h"
#include "api/e2b/requests.h"
#include "control/supervisor.h"

namespace airlock::api::e2b {
namespace {

control::Snapshots& snapshots(const Call& call) { return call.services.control.snapshots(); }

// With no tag, under every tag.
SnapshotFilter named(const TemplateName& name) {
  if (name.tag) return {.kind = SnapshotKind::kCheckpoint, .label = name.text()};
  return {.kind = SnapshotKind::kCheckpoint, .label_prefix = name.name + ':'};
}

Task<Result<std::optional<SnapshotId>>> newest_with_label(const Call& call, std::string label) {
  const SnapshotFilter filter{.kind = SnapshotKind::kCheckpoint, .label = std::move(label)};
  CO_TRY(const auto page, co_await snapshots(call).list(call.tenant, filter, {.limit = 1}));
  co_return page.items.empty() ? std::nullopt : std::optional{page.items.front().id};
}

Json snapshot_json(SnapshotId id, const std::optional<std::string>& name) {
  return Json::object({{"snapshotID", name.value_or(TemplateName{.name = id.uuid.hex()}.text())},
                       {"names", name ? Json::array({*name}) : Json::array()}});
}

// A label that /v1 gave may not be a name, and a later snapshot may have taken the name over.
Task<Result<Json>> describe(const Call& call, const Snapshot& snapshot) {
  const auto name = TemplateName::parse("label", snapshot.label.value_or(""));
  if (!name || name->text() != snapshot.label) co_return snapshot_json(snapshot.id, {});
  CO_TRY(const auto newest, co_await newest_with_label(call, name->text()));
  co_return snapshot_json(snapshot.id, newest == snapshot.id ? snapshot.label : std::nullopt);
}

// With a `name` that is an id, only that snapshot.
Task<Result<Page<Snapshot>>> find_all(const Call& call, const std::optional<TemplateName>& name,
                                      std::optional<SandboxId> sandbox, PageRequest page) {
  if (const auto id = name ? name->snapshot() : std::nullopt) {
    auto one = co_await snapshots(call).get(call.tenant, *id);
    if (!one && one.error().code != Code::kNotFound) co_return Failure{one.error()};
    Page<Snapshot> found;
    if (one && one->kind == SnapshotKind::kCheckpoint && sandbox.value_or(one->sandbox) == one->sandbox) {
      found.items.push_back(*std::move(one));
    }
    co_return found;
  }
  SnapshotFilter filter = name ? named(*name) : SnapshotFilter{.kind = SnapshotKind::kCheckpoint};
  filter.sandbox = sandbox;
  co_return co_await snapshots(call).list(call.tenant, filter, page);
}

Task<Result<std::string>> read_new_name(const Call& call, std::string_view text) {
  CO_TRY(const TemplateName name, TemplateName::parse("name", text));
  const TemplateName untagged{.name = name.name};
  if (untagged.snapshot()) co_return invalid_field("name", "must not look like a snapshot's id");
  if (co_await is_template(call, name.name)) co_return invalid_field("name", "is that of a template");
  co_return name.text();
}

}  // namespace

Task<Result<>> choose_origin(Call& call, std::string_view reference, SandboxSpec& spec) {
  CO_TRY(const TemplateName name, TemplateName::parse("templateID", reference));
  const Result<std::string> found = co_await choose_template(call, name);
  if (found) {
    spec.template_ref = *found;
    co_return Result<>{};
  }
  if (const auto id = name.snapshot(); id && co_await snapshots(call).get(call.tenant, *id)) {
    spec.snapshot = id;
  } else {
    CO_TRY(spec.snapshot, co_await newest_with_label(call, name.text()));
  }
  if (spec.snapshot) co_return Result<>{};
  if (found.error().code != Code::kNotFound) co_return Failure{found.error()};
  co_return fail(Code::kNotFound, "{}; nor is there a snapshot of that name", found.error().message);
}

Task<Result<>> create_snapshot(Call& call) {
  CO_TRY(const auto sandbox, call.sandbox());
  Order order{.kind = OperationKind::kCheckpoint, .disk_only = call.body()["memory"].boolean() == false};
  if (const auto name = call.body()["name"].string()) {
    CO_TRY(order.label, co_await read_new_name(call, *name));
  }
  CO_TRY(const Operation taken, co_await call.perform(sandbox->ref().id, order));
  co_return co_await call.reply(201, snapshot_json(*taken.snapshot, order.label));
}

Task<Result<>> list_snapshots(Call& call) {
  CO_TRY(const PageRequest page, read_page(call.request()));
  std::optional<TemplateName> name;
  if (const auto text = call.request().parameter("name")) {
    CO_TRY(name, TemplateName::parse("name", *text));
  }
  std::optional<SandboxId> sandbox;
  if (const auto text = call.request().parameter("sandboxID")) {
    sandbox = parse_sandbox_id(*text);
    if (!sandbox) co_return co_await call.reply(200, Json::array());
  }
  CO_TRY(const auto found, co_await find_all(call, name, sandbox, page));
  Json items = Json::array();
  for (const Snapshot& snapshot : found.items) {
    CO_TRY(const Json item, co_await describe(call, snapshot));
    items.push(item);
  }
  co_return co_await call.reply_page(std::move(items), found.next_cursor);
}

// All that had the name go, the oldest first, so that it never comes to mean an earlier one.
Task<Result<>> delete_snapshot(Call& call) {
  const std::string_view text = call.match.parameter("name");
  const auto name = TemplateName::parse("templateID", text);
  if (!name) co_return no_such_snapshot(text);
  if (co_await is_template(call, name->name)) co_return not_supported("deleting a built-in template");
  std::vector<SnapshotId> ids;
  if (const auto id = name->snapshot()) ids.push_back(*id);
  PageRequest page;
  do {
    CO_TRY(const auto found, co_await snapshots(call).list(call.tenant, named(*name), page));
    for (const Snapshot& snapshot : found.items) ids.push_back(snapshot.id);
    page.cursor = found.next_cursor;
  } while (page.cursor);
  if (ids.empty()) co_return no_such_snapshot(text);
  for (; !ids.empty(); ids.pop_back()) CO_TRY(co_await snapshots(call).remove(call.tenant, ids.back()));
  co_return co_await call.reply_done();
}

}  // namespace airlock::api::e2b
