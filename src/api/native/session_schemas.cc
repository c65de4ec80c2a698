#include "api/native/schemas.h"
#include "base/units.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema argv() {
  return array(string(0, 256 * kKiB), 1, 4096).described("Run without a shell. At most 262144 bytes in all.");
}

// What commands and terminals have in common, after `own`.
Schema process_request(std::vector<Property> own) {
  own.push_back(maybe("cwd", string(1, 4096).matching(R"(^[^\x00-\x1f\x7f]*$)")));
  own.push_back(maybe("env", environment("^[A-Za-z_][A-Za-z0-9_]*$")));
  own.push_back(maybe("user", user()));
  own.push_back(maybe("timeout", duration()));
  return object(std::move(own));
}

Schema session_state() { return one_of({"pending", "open", "closed", "revoked", "failed"}); }

Schema attach() {
  return object({{"url", string()},
                 {"events_url", string().or_null()},
                 {"token", string().matching("^dpt_[0-9a-f]{64}$")},
                 {"expires_at", time()},
                 {"token_transport", array(string())}})
      .named("Attach");
}

}  // namespace

Schema create_command() {
  return process_request({{"command", argv()}, maybe("stdin", boolean()), maybe("pty", terminal_size())})
      .named("CreateCommandRequest");
}

Schema create_terminal() {
  return process_request({maybe("command", argv()), maybe("size", terminal_size())})
      .named("CreateTerminalRequest");
}

Schema send_signal() { return object({{"signal", signal_number()}}).named("SignalRequest"); }

Schema command() {
  return object({{"session_id", session_id()},
                 {"process_id", string()},
                 {"sandbox_id", sandbox_id()},
                 {"state", session_state()},
                 {"attach", attach()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"expires_at", time()}})
      .named("Command");
}

Schema session() {
  return object({{"id", session_id()},
                 {"sandbox_id", sandbox_id()},
                 {"kind", one_of({"process", "terminal", "file_watch", "port"})},
                 {"state", session_state()},
                 {"reconnect_count", integer()},
                 {"last_reconnect_reason", string().or_null()},
                 {"scopes", array(string())},
                 {"target_port", integer().or_null()},
                 {"target_protocol", string().or_null()},
                 {"target_path", string().or_null()},
                 {"attach", attach().or_null()},
                 {"created_at", time()},
                 {"updated_at", time()},
                 {"expires_at", time()}})
      .named("Session");
}

Schema process() {
  return object({{"process_id", string()},
                 {"pid", integer()},
                 {"command", array(string())},
                 {"cwd", string().or_null()},
                 {"user", string().or_null()},
                 {"tag", string().or_null()},
                 maybe("state", one_of({"exited"})),
                 maybe("exit_code", integer()),
                 maybe("exit_status", one_of({"exited", "signaled", "timed_out"})),
                 maybe("ended_at", time()),
                 maybe("signal", integer())})
      .named("Process");
}

}  // namespace airlock::api::native::schemas
