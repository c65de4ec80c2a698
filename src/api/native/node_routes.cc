// The routes by which an operator sees and steers a cluster's nodes.
#include "api/native/call.h"
#include "api/native/replies.h"
#include "api/native/schemas.h"
#include "api/replies.h"
#include "model/nodes.h"
#include "model/time_text.h"

namespace airlock::api::native {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): the schemas are written in that vocabulary.

constexpr size_t kTypicalJsonBytes = 512;
constexpr int64_t kMostNameBytes = 255;

Schema mode_schema() { return one_of({"open", "cordoned", "draining"}); }

Schema node_schema() {
  const Schema room = object({{"memory_mib", integer()}, {"disk_mib", integer()}}).named("NodeRoom");
  return object({{"id", string()},
                 {"name", string().described("Two nodes may share one.")},
                 {"address", string()},
                 {"version", string()},
                 {"mode", mode_schema()},
                 {"health", one_of({"starting", "ready", "silent", "lost"})},
                 {"isolation", string().or_null().described("As a sandbox's; null until it has been ready.")},
                 {"vmm_version", string()},
                 {"capacity", room},
                 {"promised", room},
                 {"sandboxes", integer().described("And builders, that have a VM or a disk there.")},
                 {"renewed_at", time()}})
      .named("Node");
}

Json room_json(uint64_t memory_mib, uint64_t disk_mib) {
  return Json::object({{"memory_mib", memory_mib}, {"disk_mib", disk_mib}});
}

Json node_json(const NodeStatus& node) {
  return Json::object({{"id", node.id},
                       {"name", node.name},
                       {"address", node.address},
                       {"version", node.version},
                       {"mode", name_of(node.mode)},
                       {"health", name_of(node.health)},
                       {"isolation", node.isolation ? Json{name_of(*node.isolation)} : Json{}},
                       {"vmm_version", node.vmm_version},
                       {"capacity", room_json(node.room.memory_mib, node.room.disk_mib)},
                       {"promised", room_json(node.room.promised_memory_mib, node.room.promised_disk_mib)},
                       {"sandboxes", node.sandboxes},
                       {"renewed_at", format_time(node.renewed_at)}});
}

Result<Nodes*> nodes_of(Call& call) {
  if (Nodes* const nodes = call.services.control.nodes()) return nodes;
  return with_detail(fail(Code::kUnsupported, "nodes are not supported: this is not a cluster"), "reason",
                     "not_supported");
}

// Its id or its name, which the audit log is told even if the request fails.
Result<std::string> read_reference(Call& call) {
  std::string reference{call.match.parameter("node")};
  TRY(check_parameter(string(1, kMostNameBytes), "node", reference));
  call.caller.note_target(reference);
  return reference;
}

Task<Result<>> list_nodes(Call& call) {
  CO_TRY(Nodes* const nodes, nodes_of(call));
  Page<NodeStatus> page;
  CO_TRY(page.items, co_await nodes->list());
  co_return co_await reply_with_page(call, page, kTypicalJsonBytes, node_json);
}

Task<Result<>> update_node(Call& call) {
  CO_TRY(std::string reference, read_reference(call));
  CO_TRY(Nodes* const nodes, nodes_of(call));
  const NodeMode mode = parse_node_mode(call.body()["mode"].text()).value();
  CO_TRY(const NodeStatus node, co_await nodes->set_mode(std::move(reference), mode));
  call.caller.note_target(node.id);
  co_return co_await call.reply(node_json(node));
}

Task<Result<>> delete_node(Call& call) {
  CO_TRY(std::string reference, read_reference(call));
  CO_TRY(Nodes* const nodes, nodes_of(call));
  CO_TRY(co_await nodes->forget(std::move(reference)));
  co_return co_await call.reply(ok_json());
}

}  // namespace

std::vector<Route> node_routes() {
  return {
      {.method = "GET",
       .path = "/v1/nodes",
       .role = Role::kOperator,
       .handler = list_nodes,
       .operation_id = "listNodes",
       .summary = "List a cluster's nodes by name, all on one page",
       .reply = schemas::page_of(node_schema())},
      {.method = "PATCH",
       .path = "/v1/nodes/{node}",
       .role = Role::kOperator,
       .handler = update_node,
       .operation_id = "updateNode",
       .summary = "Open, cordon or drain the node that has this id or name",
       .body = JsonBody{.schema = object({{"mode", mode_schema()}}).closed().named("UpdateNodeRequest"),
                        .most_bytes = kSmallJsonBytes},
       .reply = node_schema()},
      {.method = "DELETE",
       .path = "/v1/nodes/{node}",
       .role = Role::kOperator,
       .handler = delete_node,
       .operation_id = "deleteNode",
       .summary = "Forget a node that is lost",
       .reply = schemas::ok()},
  };
}

}  // namespace airlock::api::native
