#include <x86intrin.h>

#include <thread>

#include "vmm/kvm.h"
#include "vmm/qemu/qemu.h"
#include "vmm/qemu/qmp.h"

namespace airlock::vmm {
namespace {

// Raise this when the launcher's command line changes what a guest sees.
constexpr int kMachineRevision = 1;

class QemuControl final : public Control {
 public:
  explicit QemuControl(std::unique_ptr<Stream> stream) : qmp_{std::move(stream)} {}

  Task<Error> watch() override {
    while (true) {
      const auto event = co_await qmp_.next_event();
      if (!event && event.error().code != Code::kUnavailable) co_return event.error();
      if (!event) co_await Notifier{}.wait();  // QEMU is ending, and its exit status will say why.
      if (*event == "SHUTDOWN") stop_expected_ = true;
      if (*event == "STOP" && !stop_expected_) {
        co_return fail(Code::kUnavailable, "the guest's CPU stopped with an error").error();
      }
      if (*event == "RESUME") {
        running_ = true;
        resumed_.notify_all();
      }
    }
  }

  Task<Result<>> start(launcher::StartRequest request) override {
    // QEMU waits with its CPUs stopped, so that no event is missed.
    CO_TRY(co_await qmp_.execute(R"({"execute":"qmp_capabilities"})"));
    CO_TRY(co_await qmp_.execute(R"({"execute":"cont"})"));  // During a restore, this means "once loaded".
    if (request.start == launcher::Start::kRestore) {
      CO_TRY(co_await qmp_.execute(fmt::format(
          R"({{"execute":"migrate-incoming","arguments":{{"uri":"fd:{}"}}}})", launcher::kQemuStateFd)));
    }
    while (!running_) co_await resumed_.wait();
    co_return Result<>{};
  }

  Task<Result<>> freeze() override {
    stop_expected_ = true;
    return qmp_.execute(R"({"execute":"stop"})");
  }

  // The memory is in its file already. Despite its name, this command is in every build, and is the one
  // that saves the devices alone.
  Task<Result<>> capture() override {
    return qmp_.execute(
        R"({"execute":"xen-save-devices-state","arguments":{"filename":"/vm/state","live":false}})");
  }

  Task<Result<>> ping() override { return qmp_.execute(R"({"execute":"query-status"})"); }

 private:
  Qmp qmp_;
  bool running_ = false;
  bool stop_expected_ = false;
  Notifier resumed_;
};

// A reading of both clocks that no interruption came between, if one of a few tries can give that.
std::pair<uint64_t, std::chrono::steady_clock::time_point> read_both_clocks() {
  std::pair<uint64_t, std::chrono::steady_clock::time_point> best;
  uint64_t least_spread = UINT64_MAX;
  for (int attempt = 0; attempt < 16; ++attempt) {
    const uint64_t before = __rdtsc();
    const auto time = std::chrono::steady_clock::now();
    const uint64_t spread = __rdtsc() - before;
    if (spread < least_spread) best = {before + spread / 2, time};
    least_spread = std::min(spread, least_spread);
  }
  return best;
}

uint32_t measure_tsc_khz() {
  const auto [first_ticks, first_time] = read_both_clocks();
  std::this_thread::sleep_for(20ms);
  const auto [last_ticks, last_time] = read_both_clocks();
  const std::chrono::duration<double, std::milli> elapsed = last_time - first_time;
  return static_cast<uint32_t>(static_cast<double>(last_ticks - first_ticks) / elapsed.count());
}

}  // namespace

Result<Driver> qemu_driver(const Installation& qemu, Isolation level, RateLimits rates) {
  Driver driver{.identity = {.isolation = level, .version = qemu.version},
                .rates = rates,
                .control = [](std::unique_ptr<Stream> stream, Clock&) {
                  return std::make_unique<QemuControl>(std::move(stream));
                }};
  std::string host;
  if (level == Isolation::kQemuEmulated) {
    // The emulator shows the same CPU everywhere, but passes on the host's clock ticks.
    driver.tsc_khz = measure_tsc_khz();
    host = fmt::format("{}0 MHz", (driver.tsc_khz + 5'000) / 10'000);
  } else {
    TRY(host, describe_host_cpu());
  }
  driver.identity.fingerprint =
      fmt::format("{} {} {}", qemu.directory.filename().native(), kMachineRevision, host);
  return driver;
}

}  // namespace airlock::vmm
