// From the model's values to the JSON of a reply. schemas.h describes each.
#pragma once

#include "api/json.h"
#include "model/build.h"
#include "model/node.h"
#include "model/operation.h"
#include "model/page.h"
#include "model/sandbox.h"
#include "model/session.h"
#include "model/snapshot.h"
#include "session/attachment.h"

namespace airlock::api::native {

Json optional_time(std::optional<Time> time);
Json ok_json();
Json sandbox_json(const Sandbox& sandbox);
Json snapshot_json(const Snapshot& snapshot);
Json operation_json(const Operation& operation);
Json template_json(const Template& source);
Json built_template_json(const BuiltTemplate& built);
Json build_json(const Build& build);
Json build_line_json(uint64_t seq, const BuildLine& line);
Json command_json(const SessionGrant& grant);
Json session_json(const Session& session);
Json granted_session_json(const SessionGrant& grant);
Json process_json(const agent::ProcessInfo& process);
Json file_json(const agent::FileInfo& file);

std::string_view status_name(agent::Exit::Status status);

template <typename Item, typename Render>
Json page_json(const Page<Item>& page, Render render) {
  return Json::object({{"data", Json::array_of(page.items, render)}, {"next_cursor", page.next_cursor}});
}

}  // namespace airlock::api::native
