#include <x86intrin.h>

#include <thread>

#include "base/crypto.h"
#include "vmm/compatibility.h"
#include "vmm/kvm.h"
#include "vmm/qemu/qemu.h"
#include "vmm/qemu/qmp.h"

namespace airlock::vmm {
namespace {

// Raise this when the launcher's command line changes what a guest sees. Stored memory then no longer loads.
constexpr const char* kMachineRevision = "1";

class QemuControl final : public Control {
 public:
  explicit QemuControl(std::unique_ptr<Stream> stream) : qmp_{std::move(stream), to_hex(random_bytes(4))} {}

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

  Task<Result<>> greet() override { return qmp_.execute("qmp_capabilities"); }

  // QEMU has mapped the memory by now, and waits with its CPUs stopped.
  Task<Result<>> load(launcher::StartRequest) override { co_return Result<>{}; }

  Task<Result<>> run(launcher::StartRequest request) override {
    CO_TRY(co_await qmp_.execute("cont"));  // During a restore, this means "once loaded".
    if (request.start == launcher::Start::kRestore) CO_TRY(co_await load_state());
    while (!running_) co_await resumed_.wait();
    co_return Result<>{};
  }

  Task<Result<>> freeze() override {
    stop_expected_ = true;
    return qmp_.execute("stop");
  }

  Task<Result<>> thaw() override {
    stop_expected_ = false;
    return qmp_.execute("cont");
  }

  // Despite its name, this command is in every build, and is the one that saves the devices alone.
  Task<Result<>> save(bool) override {
    return qmp_.execute("xen-save-devices-state", R"({"filename":"/vm/state","live":false})");
  }

  Task<Result<>> ping() override { return qmp_.execute("query-status"); }

 private:
  // QEMU 7.2 takes a file only as a descriptor, 10 warns of that, and 11 takes it only by name. A refusal
  // changes nothing.
  Task<Result<>> load_state() {
    auto by_name = co_await qmp_.execute("migrate-incoming", R"({"uri":"file:/vm/state"})");
    if (by_name || !by_name.error().message.contains("unknown migration protocol")) co_return by_name;
    co_return co_await qmp_.execute("migrate-incoming",
                                    fmt::format(R"({{"uri":"fd:{}"}})", launcher::kQemuStateFd));
  }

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

std::unique_ptr<Control> make_control(std::unique_ptr<Stream> stream, Clock&) {
  return std::make_unique<QemuControl>(std::move(stream));
}

}  // namespace

const Dialect kQemuDialect{.control = make_control, .takes_patches = true};

Result<Driver> qemu_driver(const Installation& qemu, Isolation level, RateLimits rates) {
  Driver driver{.identity = {.isolation = level,
                             .version = qemu.version,
                             .build = qemu.build.name(),
                             .machine = kMachineRevision},
                .rates = rates};
  if (level == Isolation::kQemuEmulated) {
    // The emulator shows the same CPU everywhere, but passes on the host's clock ticks.
    driver.tsc_khz = measure_tsc_khz();
    driver.identity.host = clock_rate_word(driver.tsc_khz);
    // Rounded away from whole megahertz, where the rates of real CPUs lie. A base whose kernel still uses
    // cmpxchg16b is booted again.
    driver.fingerprint = fmt::format("{} no-cx16", (driver.tsc_khz + 2'500) / 10'000);
  } else {
    TRY(driver.identity.host, describe_host_cpu());
    driver.fingerprint = driver.identity.host;
  }
  driver.fingerprint += fmt::format(" {} {}", qemu.build.name(), kMachineRevision);
  return driver;
}

}  // namespace airlock::vmm
