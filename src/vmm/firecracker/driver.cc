#include <fmt/format.h>

#include "base/text.h"
#include "http/client.h"
#include "model/links.h"
#include "vmm/firecracker/firecracker.h"
#include "vmm/kvm.h"

namespace airlock::vmm {
namespace {

// Raise this when the calls below change what a restored guest sees. Stored memory then no longer loads.
constexpr const char* kMachineRevision = "1";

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

// The call that makes a device, or after a restore gives it this server's rates in place of the snapshot's.
Call device(const launcher::StartRequest& request, std::string path, std::string_view always,
            std::string_view at_boot) {
  if (request.start == launcher::Start::kRestore) {
    return {.method = "PATCH", .path = std::move(path), .body = fmt::format("{{{}}}", always)};
  }
  return {.path = std::move(path), .body = fmt::format("{{{},{}}}", always, at_boot)};
}

// The default cache type would ignore the guest's flushes.
Call drive(const launcher::StartRequest& request, std::string_view name, bool read_only) {
  return device(request, fmt::format("/drives/{}", name),
                fmt::format(R"("drive_id":"{}","rate_limiter":{})", name,
                            limiter(request.rates.disk_mib, request.rates.disk_operations)),
                fmt::format(R"("path_on_host":"/vm/{}","is_root_device":false,"is_read_only":{},)"
                            R"("cache_type":"Writeback")",
                            name, read_only));
}

Call interface(const launcher::StartRequest& request, const Link& link) {
  return device(
      request, fmt::format("/network-interfaces/{}", link.tap),
      fmt::format(R"("iface_id":"{0}","rx_rate_limiter":{1},"tx_rate_limiter":{1})", link.tap,
                  limiter(request.rates.network_mib)),
      fmt::format(R"("host_dev_name":"{}","guest_mac":"{:02x}")", link.tap, fmt::join(link.guest_mac, ":")));
}

// Firecracker passes on the host's VT-x or AMD-V. That would open KVM's code for nested guests to ours, and
// its snapshots leave out a nested guest's state.
Call hide_virtualization() {
  const auto clear = [](std::string_view leaf, size_t bit_of_ecx) {
    std::string bitmap(32, 'x');
    bitmap[31 - bit_of_ecx] = '0';
    return fmt::format(
        R"({{"leaf":"{}","subleaf":"0x0","flags":0,"modifiers":[{{"register":"ecx","bitmap":"0b{}"}}]}})",
        leaf, bitmap);
  };
  constexpr size_t kVmx = 5;
  constexpr size_t kSvm = 2;
  return {
      .path = "/cpu-config",
      .body = fmt::format(R"({{"cpuid_modifiers":[{},{}]}})", clear("0x1", kVmx), clear("0x80000001", kSvm))};
}

std::vector<Call> calls_to_boot(const launcher::StartRequest& request) {
  // With dirty pages tracked from the start, the "diffs" add up to a whole snapshot in a sparse file.
  const std::string machine = fmt::format(R"({{"vcpu_count":{},"mem_size_mib":{},"track_dirty_pages":true}})",
                                          request.resources.vcpu, request.resources.memory_mib);
  const std::string source =
      fmt::format(R"({{"kernel_image_path":"/vm/kernel","initrd_path":"/vm/initramfs",)"
                  R"("boot_args":"{} reboot=k"}})",
                  launcher::kKernelArguments);
  // The balloon is never inflated. Through it the guest reports what it has freed, and the host takes that
  // back.
  return {
      {.path = "/machine-config", .body = machine},
      hide_virtualization(),
      {.path = "/boot-source", .body = source},
      {.path = "/balloon", .body = R"({"amount_mib":0,"deflate_on_oom":false,"free_page_reporting":true})"}};
}

std::vector<Call> calls_to_load(const launcher::StartRequest& request) {
  std::vector<Call> calls{{.path = "/snapshot/load",
                           .body = R"({"snapshot_path":"/vm/state",)"
                                   R"("mem_backend":{"backend_type":"File","backend_path":"/vm/memory"}})"}};
  if (request.start == launcher::Start::kBoot) calls = calls_to_boot(request);
  calls.insert(calls.end(), {drive(request, "layer", true), drive(request, "disk", false),
                             interface(request, kWorkloadLink), interface(request, kAgentLink)});
  if (request.layers == launcher::Layers::kBaseAndRelease) calls.push_back(drive(request, "release", true));
  return calls;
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

  // The log shares the console, where a line for each request would crowd out the guest's. A VM that is
  // running already refuses this, which is answer enough.
  Task<Result<>> greet() override {
    const auto answer = co_await perform({.path = "/logger", .body = R"({"level":"Warning"})"});
    co_return answer || answer.error().code == Code::kConflict ? Result<>{} : answer;
  }

  Task<Result<>> load(launcher::StartRequest request) override {
    for (Call& call : calls_to_load(request)) CO_TRY(co_await perform(std::move(call)));
    co_return Result<>{};
  }

  Task<Result<>> run(launcher::StartRequest request) override {
    if (request.start == launcher::Start::kRestore) return thaw();
    return perform({.path = "/actions", .body = R"({"action_type":"InstanceStart"})"});
  }

  Task<Result<>> freeze() override {
    return perform({.method = "PATCH", .path = "/vm", .body = R"({"state":"Paused"})"});
  }

  Task<Result<>> thaw() override {
    return perform({.method = "PATCH", .path = "/vm", .body = R"({"state":"Resumed"})"});
  }

  // Firecracker has no call that saves the devices alone. But it saves them first, and then merely fails to
  // open a memory file that is read-only, as a restored VM's is. Should a release change that order, the
  // state file stays empty and the capture fails.
  Task<Result<>> save(bool with_memory) override {
    const auto saved = co_await perform(
        {.path = "/snapshot/create",
         .body = R"({"snapshot_type":"Diff","snapshot_path":"/vm/state","mem_file_path":"/vm/memory"})"});
    const bool as_planned =
        !with_memory && !saved && saved.error().message.contains("open on the memory backing file");
    co_return as_planned ? Result<>{} : saved;
  }

  Task<Result<>> ping() override { return perform({.method = "GET", .path = "/"}); }

 private:
  Task<Result<>> perform(Call call) {
    constexpr size_t kLongestReply = 16 * kKiB;
    http::ClientRequest request{.method = call.method, .target = call.path, .body = std::move(call.body)};
    CO_TRY(const http::Response reply, co_await client_.fetch(std::move(request), kLongestReply));
    if (reply.status / 100 == 2) co_return Result<>{};
    co_return fail(Code::kConflict, "Firecracker refused {} {}: {}", call.method, call.path,
                   printable(reply.body.substr(0, 512)));
  }

  http::Client client_;
};

std::unique_ptr<Control> make_control(std::unique_ptr<Stream> stream, Clock& clock) {
  return std::make_unique<FirecrackerControl>(std::move(stream), clock);
}

}  // namespace

const Dialect kFirecrackerDialect{
    .control = make_control, .ready_text = "API server started", .dumps_booted_memory = true};

Result<Driver> firecracker_driver(const Installation& firecracker, RateLimits rates) {
  // Its makers do not promise that a snapshot loads on another series of the host's kernel.
  TRY(const std::string cpu, describe_host_cpu());
  TRY(const std::string kernel, read_file("/proc/sys/kernel/osrelease"));
  const std::string series = kernel.substr(0, kernel.find_first_not_of("0123456789", kernel.find('.') + 1));
  VmmIdentity identity{.isolation = Isolation::kFirecracker,
                       .version = firecracker.version,
                       .build = firecracker.build.name(),
                       .machine = kMachineRevision,
                       .host = fmt::format("linux:{} {}", series, cpu)};
  // So that no snapshot brings back a build without filters, once they are asked for again.
  if (firecracker.version.ends_with(kUnfiltered)) identity.host += " leave-to-run-unfiltered";
  return Driver{.identity = identity,
                .fingerprint = fmt::format("{} {} {} {}", identity.build, kMachineRevision, cpu, kernel),
                .rates = rates};
}

}  // namespace airlock::vmm
