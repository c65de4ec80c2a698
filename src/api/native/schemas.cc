#include "api/native/schemas.h"

#include "model/resources.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema details() { return array(object({{"key", string()}, {"value", string()}})); }

}  // namespace

#define AIRLOCK_UUID_PATTERN "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
Schema sandbox_id() { return string().matching("^sbx_" AIRLOCK_UUID_PATTERN "$"); }
Schema operation_id() { return string().matching("^op_" AIRLOCK_UUID_PATTERN "$"); }
Schema snapshot_id() { return string().matching("^snap_" AIRLOCK_UUID_PATTERN "$"); }
Schema build_id() { return string().matching("^bld_" AIRLOCK_UUID_PATTERN "$"); }
Schema session_id() { return string().matching("^(proc|term|watch|port)_" AIRLOCK_UUID_PATTERN "$"); }
Schema key_id() { return string().matching("^key_" AIRLOCK_UUID_PATTERN "$"); }
#undef AIRLOCK_UUID_PATTERN

Schema duration() {
  return string(1, 24).matching(R"(^[0-9]+(\.[0-9]+)?[smhd]$)").described("Positive, as in 30s or 1.5m.");
}

Schema path() { return string(1, 4095).described("A relative path starts at the user's home."); }
Schema port() { return integer(1, 65535); }
Schema user() { return string(1, 64).described("A name or a uid in the sandbox; by default, `user`."); }
Schema base64() { return string().matching("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"); }
Schema signal_number() { return integer(1, 64); }
Schema terminal_size() {
  return object({{"cols", integer(1, 65535)}, {"rows", integer(1, 65535)}}).named("TerminalSize");
}

Schema environment(std::string_view key_pattern) {
  return map(string(0, 8192), 256)
      .with_keys(string(1, 128).matching(key_pattern))
      .described("At most 65536 bytes in all. Never returned.");
}

Schema isolation() { return one_of({"firecracker", "qemu-kvm", "qemu-emulated"}); }

Schema mode() { return string().matching("^0?[0-7]{1,4}$").described("In octal."); }

Schema resources() {
  const Schema amount = integer().or_null();
  return object({{"vcpu", amount}, {"memory_mib", amount}, {"disk_mib", amount}}).named("Resources");
}

Schema requested_resources() {
  const Resources& least = kLeastResources;
  const Resources& most = kMostResources;
  return object({maybe("vcpu", integer(least.vcpu, most.vcpu)),
                 maybe("memory_mib", integer(least.memory_mib, most.memory_mib)),
                 maybe("disk_mib", integer(least.disk_mib, most.disk_mib))});
}

Schema page_of(Schema item) {
  return object({{"data", array(std::move(item))}, {"next_cursor", string().or_null()}});
}

Schema health() { return object({{"status", one_of({"ok"})}}).named("Health"); }

Schema info() {
  return object({{"version", string()}, {"isolation", isolation()}, {"vmm_version", string()}}).named("Info");
}

Schema ok() { return object({{"ok", boolean()}}).named("Ok"); }

Schema bytes_written() { return object({{"bytes_written", integer()}}).named("BytesWritten"); }

Schema error() {
  return object({{"code", string()},
                 {"message", string()},
                 {"request_id", string()},
                 {"retryable", boolean()},
                 {"details", details()}})
      .named("Error");
}

Schema data_plane_error() {
  const Schema inner = object(
      {{"code", string()}, {"message", string()}, {"retryable", boolean()}, maybe("details", details())});
  return object({{"error", inner}}).named("DataPlaneError");
}

}  // namespace airlock::api::native::schemas
