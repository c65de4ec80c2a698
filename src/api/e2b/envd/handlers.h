// What answers each route. A handler is given a connection to its sandbox's agent, and is cancelled if the
// sandbox stops running. That of a stream sends its messages, and leaves the last frame to its caller.
#pragma once

#include "api/e2b/envd/call.h"

namespace airlock::api::e2b::envd {

using Handler = Task<Result<>>(Call& call, agent::Client client);

// process_handlers.cc
Handler start_process;
Handler connect_to_process;
Handler list_processes;
Handler resize_terminal;
Handler send_input;
Handler stream_input;
Handler close_input;
Handler send_signal;
Handler list_variables;

// filesystem_handlers.cc
Handler stat_path;
Handler make_directory;
Handler move_path;
Handler remove_path;
Handler list_directory;
Handler watch_directory;
Handler create_watcher;
Handler poll_watcher;
Handler remove_watcher;

// download.cc and upload.cc
Handler download;
Handler upload;

}  // namespace airlock::api::e2b::envd
