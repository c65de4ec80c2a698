#include <fmt/format.h>

#include "base/text.h"
#include "http/client.h"
#include "model/links.h"
#include "vmm/firecracker/firecracker.h"
#include "vmm/kvm.h"

namespace airlock::vmm {
namespace {

// Raise this when the calls below change what a guest sees.
constexpr int kMachineRevision = 1;

// Every value in these bodies is a number or a constant of ours, so none needs escaping.
struct Call {
  const char* method = "PUT";
  std::string path;
  std::string body;
};

// A bucket of size 0 is no limit.
std::string limiter(uint32_t mib_per_second, uint32_t operations_per_second = 0) {
  return fmt::format(
      R"({{"bandwidth":{{"size":{},"refill_time":1000}},"ops":{{"size":{},"refill_time":1000}}}})",
      mib_per_second * kMiB, operations_per_second);
}

// The default cache type would ignore the guest's flushes.
Call drive(std::string_view name, bool read_only, const RateLimits& rates) {
  return {.path = fmt::format("/drives/{}", name),
          .body = fmt::format(R"({{"drive_id":"{0}","path_on_host":"/vm/{0}","is_root_device":false,)"
                              R"("is_read_only":{1},"cache_type":"Writeback","rate_limiter":{2}}})",
                              name, read_only, limiter(rates.disk_mib, rates.disk_operations))};
}

Call interface(const Link& link, const RateLimits& rates) {
  return {.path = fmt::format("/network-interfaces/{}", link.tap),
          .body = fmt::format(R"({{"iface_id":"{0}","host_dev_name":"{0}","guest_mac":"{1:02x}",)"
                              R"("rx_rate_limiter":{2},"tx_rate_limiter":{2}}})",
                              link.tap, fmt::join(link.guest_mac, ":"), limiter(rates.network_mib))};
}

std::vector<Call> calls_to_boot(const launcher::StartRequest& request) {
  // With dirty pages tracked from the start, the first "diff" is a whole snapshot in a sparse file.
  const std::string machine = fmt::format(R"({{"vcpu_count":{},"mem_size_mib":{},"track_dirty_pages":true}})",
                                          request.resources.vcpu, request.resources.memory_mib);
  const std::string source =
      fmt::format(R"({{"kernel_image_path":"/vm/kernel","initrd_path":"/vm/initramfs",)"
                  R"("boot_args":"{} reboot=k"}})",
                  launcher::kKernelArguments);
  return {{.path = "/machine-config", .body = machine},
          {.path = "/boot-source", .body = source},
          drive("layer", true, request.rates),
          drive("disk", false, request.rates),
          interface(kWorkloadLink, request.rates),
          interface(kAgentLink, request.rates),
          {.path = "/actions", .body = R"({"action_type":"InstanceStart"})"}};
}

std::vector<Call> calls_to_restore() {
  return {{.path = "/snapshot/load",
           .body = R"({"snapshot_path":"/vm/state","resume_vm":true,)"
                   R"("mem_backend":{"backend_type":"File","backend_path":"/vm/memory"}})"}};
}

class FirecrackerControl final : public Control {
 public:
  // The client's own deadline is out of the way: the caller sets one.
  FirecrackerControl(std::unique_ptr<Stream> stream, Clock& clock)
      : client_{clock, std::move(stream), "firecracker", 24h} {}

  // Firecracker exits when its guest cannot go on.
  Task<Error> watch() override {
    Notifier never;
    while (true) co_await never.wait();
  }

  Task<Result<>> start(launcher::StartRequest request) override {
    // The log shares the console, where a line for each request would crowd out the guest's.
    CO_TRY(co_await perform({.path = "/logger", .body = R"({"level":"Warning"})"}));
    for (Call& call : request.start == launcher::Start::kBoot ? calls_to_boot(request) : calls_to_restore()) {
      CO_TRY(co_await perform(std::move(call)));
    }
    co_return Result<>{};
  }

  Task<Result<>> freeze() override {
    return perform({.method = "PATCH", .path = "/vm", .body = R"({"state":"Paused"})"});
  }

  Task<Result<>> capture() override {
    return perform(
        {.path = "/snapshot/create",
         .body = R"({"snapshot_type":"Diff","snapshot_path":"/vm/state","mem_file_path":"/vm/memory"})"});
  }

  Task<Result<>> ping() override { return perform({.method = "GET", .path = "/"}); }

 private:
  Task<Result<>> perform(Call call) {
    constexpr size_t kLongestReply = 16 * kKiB;
    http::ClientRequest request{.method = call.method, .target = call.path, .body = std::move(call.body)};
    CO_TRY(const http::Response reply, co_await client_.fetch(std::move(request), kLongestReply));
    if (reply.status / 100 == 2) co_return Result<>{};
    co_return fail(Code::kInternal, "Firecracker refused {} {}: {}", call.method, call.path,
                   printable(reply.body.substr(0, 512)));
  }

  http::Client client_;
};

}  // namespace

Result<Driver> firecracker_driver(const Installation& firecracker, RateLimits rates) {
  // A snapshot holds its rate limits, and may not load on another kernel of the host's.
  TRY(const std::string cpu, describe_host_cpu());
  TRY(const std::string kernel, read_file("/proc/sys/kernel/osrelease"));
  const std::string fingerprint =
      fmt::format("{} {} {} {} {} {} {}", firecracker.directory.filename().native(), kMachineRevision,
                  rates.disk_mib, rates.disk_operations, rates.network_mib, cpu, kernel);
  return Driver{.identity = {.isolation = Isolation::kFirecracker,
                             .version = firecracker.version,
                             .fingerprint = fingerprint},
                .rates = rates,
                .ready_text = "API server started",
                .control = [](std::unique_ptr<Stream> stream, Clock& clock) {
                  return std::make_unique<FirecrackerControl>(std::move(stream), clock);
                }};
}

}  // namespace airlock::vmm
