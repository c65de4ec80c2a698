// What envd tells its clients, in protobuf's JSON.
#pragma once

#include <optional>

#include "api/json.h"
#include "session/attachment.h"

namespace airlock::api::e2b::envd {

// The messages of a process's stream.
Json start_event(uint32_t pid);
Json data_event(agent::Output::Source source, std::string_view data);
Json end_event(const agent::Exit& exit);
Json keepalive_event();

// The protocol has no event for lost output, so this is a line of it: on stderr, or on the terminal.
Json gap_event(uint64_t bytes, bool on_terminal);

// "exit status 1", or "signal: killed".
std::string status_of(const agent::Exit& exit);

Json process_json(const agent::ProcessInfo& process);
Json entry_json(const agent::FileInfo& file);
Json uploaded_json(const agent::FileInfo& file);

// Of any kind but kOverflowed.
Json change_json(const agent::FileEvent& event, const std::optional<agent::FileInfo>& entry);

// Content-Type, by the name's extension, and Content-Disposition.
std::string_view media_type_of(std::string_view name);
std::string disposition_of(std::string_view name);

}  // namespace airlock::api::e2b::envd
