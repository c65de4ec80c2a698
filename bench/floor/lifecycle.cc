#include "bench/floor/lifecycle.h"

#include <fcntl.h>
#include <zstd.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"

namespace airlock::bench {
namespace {

// The floor of a suspend: one thread compresses the bytes, as the store would, and writes and syncs them.
Result<Duration> compress_and_sync(uint64_t size, const Path& path) {
  const std::string bytes = random_bytes(std::min(size, 64 * kMiB));
  std::string packed(ZSTD_compressBound(kMiB), '\0');
  const Stopwatch::time_point began = Stopwatch::now();
  TRY(const Fd file, open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  for (uint64_t done = 0; done < size; done += kMiB) {
    const auto piece = std::string_view{bytes}.substr(done % bytes.size(), std::min(kMiB, size - done));
    const size_t length = ZSTD_compress(packed.data(), packed.size(), piece.data(), piece.size(), 1);
    if (ZSTD_isError(length) != 0) return fail(Code::kInternal, "compress: {}", ZSTD_getErrorName(length));
    TRY(write_all(file, {packed.data(), length}));
  }
  TRY(sync_path(path));
  const Duration took = Stopwatch::now() - began;
  TRY(remove_tree(path));
  return took;
}

double mib_at(std::string_view reply, std::string_view pointer) {
  return static_cast<double>(parse_number<uint64_t>(text_at(reply, pointer)).value_or(0)) / kMiB;
}

std::string write_random(std::string_view path, uint64_t mib) {
  return fmt::format("head -c {}M /dev/urandom >{}", mib, path);
}

class Run {
 public:
  Run(const LifecyclePlan& plan, ApiClient& api, Route& floor, const ServerProcess& server, Clock& clock,
      Path scratch)
      : plan_{plan}, api_{api}, floor_{floor}, server_{server}, clock_{clock}, scratch_{std::move(scratch)} {}

  Task<Result<std::vector<Row>>> all() {
    CO_TRY(co_await pooled_creates());
    CO_TRY(co_await small_suspends(kDefaultResources));
    CO_TRY(co_await small_suspends({.vcpu = 2, .memory_mib = 4096, .disk_mib = kDefaultResources.disk_mib}));
    CO_TRY(co_await large_suspends("in memory", "/dev/shm/random", plan_.changed_mib, 3));
    CO_TRY(co_await large_suspends("on disk", "/data/random", plan_.disk_mib, 1));
    CO_TRY(co_await second_checkpoint());
    CO_TRY(co_await wakes());
    CO_TRY(co_await forks());
    CO_TRY(co_await idle_sandboxes());
    co_return rows_;
  }

 private:
  struct Saved {
    std::string id;
    Duration took;
    double logical_mib = 0;
    double stored_mib = 0;
  };

  Task<Result<Saved>> save(SandboxId sandbox, std::string action) {
    const Stopwatch::time_point began = Stopwatch::now();
    CO_TRY(const std::string reply, co_await api_.act(sandbox, std::move(action)));
    const Duration took = Stopwatch::now() - began;
    const Saved saved{.id = text_at(reply, "/snapshot/id"),
                      .took = took,
                      .logical_mib = mib_at(reply, "/snapshot/size_bytes"),
                      .stored_mib = mib_at(reply, "/snapshot/stored_bytes")};
    if (saved.stored_mib == 0) co_return fail(Code::kInternal, "nothing was stored: {}", reply);
    co_return saved;
  }

  Task<Result<Duration>> until_first_output(SandboxId sandbox, Stopwatch::time_point began) {
    CO_TRY(const Stopwatch::time_point first_output, co_await api_.echo(sandbox));
    co_return first_output - began;
  }

  Task<Result<Duration>> wake(SandboxId sandbox) {
    const Stopwatch::time_point began = Stopwatch::now();
    CO_TRY(co_await api_.act(sandbox, "wake"));
    co_return co_await until_first_output(sandbox, began);
  }

  // The warm sandbox is timed at the end of each period, so that it too has been idle, and meets no refill.
  Task<Result<>> pooled_creates() {
    fmt::print(stderr, "Timing {} creates from the pool\n", plan_.pooled_creates);
    constexpr Duration kPeriod = 500ms;
    CO_TRY(const SandboxId warm, co_await api_.create(kPooledResources));
    CO_TRY(co_await api_.echo(warm));
    co_await clock_.sleep(5s);
    Samples replies;
    Samples outputs;
    Samples warm_outputs;
    int misses = 0;
    const Stopwatch::time_point start = Stopwatch::now();
    for (int round = 0; round < plan_.pooled_creates; ++round) {
      co_await clock_.sleep(start + round * kPeriod - Stopwatch::now());
      const Stopwatch::time_point began = Stopwatch::now();
      CO_TRY(const SandboxId sandbox, co_await api_.create(kPooledResources));
      replies.push_back(Stopwatch::now() - began);
      CO_TRY(outputs.emplace_back(), co_await until_first_output(sandbox, began));
      CO_TRY(co_await api_.destroy(sandbox));
      if (!server_.logged_after(sandbox.text() + " came from the pool")) ++misses;
      co_await clock_.sleep(began + kPeriod * 9 / 10 - Stopwatch::now());
      CO_TRY(warm_outputs.emplace_back(), co_await until_first_output(warm, Stopwatch::now()));
    }
    const double rate = plan_.pooled_creates * 1000 / in_ms(Stopwatch::now() - start);
    rows_.push_back(
        {fmt::format("create from a pool of {}, {} at {:.1f}/s, {} misses", kPoolCount, plan_.pooled_creates,
                     rate, misses),
         spread(replies) + " ms", "",
         verdict(median_ms(replies) <= 10 && percentile_ms(replies, 99) <= 30, "p50 10 ms, p99 30 ms")});
    rows_.push_back({"the same, until first output", spread(outputs) + " ms",
                     spread(warm_outputs) + " ms in a warm sandbox",
                     verdict(median_ms(outputs) <= 1.2 * median_ms(warm_outputs) + 10, "1.2x, plus 10 ms")});
    co_return co_await api_.destroy(warm);
  }

  Task<Result<>> small_suspends(Resources size) {
    fmt::print(stderr, "Timing {} suspends of a guest with {} MiB\n", plan_.suspends, size.memory_mib);
    Samples times;
    Samples floors;
    double most_stored = 0;
    for (int round = 0; round < plan_.suspends; ++round) {
      CO_TRY(const SandboxId sandbox, co_await api_.create(size));
      CO_TRY(co_await api_.echo(sandbox));
      CO_TRY(const Saved saved, co_await save(sandbox, "suspend"));
      times.push_back(saved.took);
      most_stored = std::max(most_stored, saved.stored_mib);
      CO_TRY(floors.emplace_back(),
             compress_and_sync(static_cast<uint64_t>(saved.logical_mib * kMiB), scratch_));
      CO_TRY(co_await api_.destroy(sandbox));
    }
    rows_.push_back({fmt::format("suspend after one command, {} MiB guest", size.memory_mib),
                     fmt::format("{} ms, at most {:.2f} MiB stored", spread(times), most_stored),
                     spread(floors) + " ms to compress and sync",
                     verdict(median_ms(times) <= 100 && most_stored <= 2, "100 ms, 2 MiB")});
    co_return Result<>{};
  }

  Task<Result<>> large_suspends(std::string_view where, std::string_view path, uint64_t mib, int count) {
    fmt::print(stderr, "Timing suspends with {} MiB {}\n", mib, where);
    Samples times;
    Samples floors;
    Samples wakes;
    double stored = 0;
    for (int round = 0; round < count; ++round) {
      CO_TRY(const SandboxId sandbox, co_await api_.create());
      CO_TRY(co_await api_.shell(sandbox, write_random(path, mib) + " && sync"));
      CO_TRY(const Saved saved, co_await save(sandbox, "suspend"));
      times.push_back(saved.took);
      stored = saved.stored_mib;
      CO_TRY(floors.emplace_back(), compress_and_sync(mib * kMiB, scratch_));
      CO_TRY(wakes.emplace_back(), co_await wake(sandbox));
      CO_TRY(co_await api_.destroy(sandbox));
    }
    const double ratio = median_ms(times) / median_ms(floors);
    rows_.push_back({fmt::format("suspend with {} MiB of random bytes {}", mib, where),
                     fmt::format("{:.0f} ms, {:.2f}x, {:.0f} MiB stored", median_ms(times), ratio, stored),
                     fmt::format("{:.0f} ms to compress and sync", median_ms(floors)),
                     count > 1 ? verdict(ratio <= 1.5, "1.5x") : ""});
    rows_.push_back({"its wake, until first output", fmt::format("{:.0f} ms", median_ms(wakes)), "", ""});
    co_return Result<>{};
  }

  Task<Result<>> second_checkpoint() {
    CO_TRY(const SandboxId sandbox, co_await api_.create());
    CO_TRY(co_await api_.shell(sandbox, write_random("/dev/shm/first", plan_.changed_mib)));
    CO_TRY(const Saved first, co_await save(sandbox, "checkpoint"));
    CO_TRY(co_await api_.shell(sandbox, write_random("/dev/shm/second", 1)));
    CO_TRY(const Saved second, co_await save(sandbox, "checkpoint"));
    rows_.push_back({"a second checkpoint, after 1 MiB more",
                     fmt::format("{:.2f} MiB stored, {:.0f} ms", second.stored_mib, in_ms(second.took)),
                     fmt::format("the first: {:.0f} MiB, {:.0f} ms", first.stored_mib, in_ms(first.took)),
                     verdict(second.stored_mib <= 3, "3 MiB")});
    for (const std::string& snapshot : {first.id, second.id}) CO_TRY(co_await api_.remove_snapshot(snapshot));
    co_return co_await api_.destroy(sandbox);
  }

  Task<Result<>> wakes() {
    fmt::print(stderr, "Timing {} wakes\n", plan_.wakes);
    CO_TRY(const SandboxId sandbox, co_await api_.create());
    Samples times;
    Samples creates;
    for (int round = 0; round < plan_.wakes; ++round) {
      CO_TRY(co_await api_.act(sandbox, "suspend"));
      const Stopwatch::time_point began = Stopwatch::now();
      CO_TRY(const SandboxId other, co_await api_.create());
      CO_TRY(creates.emplace_back(), co_await until_first_output(other, began));
      CO_TRY(co_await api_.destroy(other));
      CO_TRY(times.emplace_back(), co_await wake(sandbox));
    }
    const double ratio = median_ms(times) / median_ms(creates);
    rows_.push_back({"wake until first output", fmt::format("{} ms, {:.2f}x", spread(times), ratio),
                     spread(creates) + " ms for an unpooled create", verdict(ratio <= 1.25, "1.25x")});
    const auto few = std::min<ptrdiff_t>(std::ssize(times), 5);
    const double early = median_ms({times.begin(), times.begin() + few});
    const double late = median_ms({times.end() - few, times.end()});
    rows_.push_back({fmt::format("the last {} of those {} rounds", few, plan_.wakes),
                     fmt::format("{:.1f} ms", late), fmt::format("{:.1f} ms for the first {}", early, few),
                     verdict(late <= 1.1 * early, "as fast, within a tenth")});
    co_return co_await api_.destroy(sandbox);
  }

  Task<Result<>> forks() {
    fmt::print(stderr, "Timing {} forks\n", plan_.suspends);
    CO_TRY(const SandboxId source, co_await api_.create());
    CO_TRY(co_await api_.echo(source));
    Samples times;
    Samples frozen;
    VmmMemory memory;
    for (int round = 0; round < plan_.suspends; ++round) {
      const Stopwatch::time_point began = Stopwatch::now();
      CO_TRY(const std::string reply, co_await api_.act(source, "fork"));
      times.push_back(Stopwatch::now() - began);
      const auto child = SandboxId::parse(text_at(reply, "/operation/result/results/0/sandbox_id"));
      const std::string logged = server_.logged_after(source.text() + " was frozen for ").value_or("");
      const auto microseconds = parse_number<int64_t>(split(logged, ' ').front());
      if (!child || !microseconds) co_return fail(Code::kInternal, "fork: {}", reply);
      frozen.emplace_back(std::chrono::microseconds{*microseconds});
      CO_TRY(co_await api_.shell(*child, "python3 -c pass"));
      CO_TRY(memory, memory_of_vmm(*child));
      CO_TRY(co_await api_.destroy(*child));
    }
    rows_.push_back({"fork of an idle sandbox",
                     fmt::format("{} ms, frozen for {} ms", spread(times), spread(frozen)), "",
                     verdict(median_ms(frozen) <= 50, "frozen 50 ms")});
    rows_.push_back(
        {"a child's VMM, after running Python",
         fmt::format("{:.0f} MiB of its own, {:.0f} MiB shared", memory.own_mib, memory.shared_mib), "", ""});
    co_return co_await api_.destroy(source);
  }

  // Each runs one command, because an emulator keeps the code that it has translated, and the bare VMM would
  // have none. A guest goes on touching pages for a while, so the bare VMM is as old as the middle one.
  Task<Result<>> idle_sandboxes() {
    fmt::print(stderr, "Making {} idle sandboxes\n", plan_.idle_sandboxes);
    CO_TRY(const Memory before, server_.memory());
    std::vector<SandboxId> sandboxes;
    for (int made = 0; made < plan_.idle_sandboxes; ++made) {
      if (made == plan_.idle_sandboxes / 2) {
        CO_TRY(co_await floor_.prepare());
        CO_TRY(co_await floor_.create());
        CO_TRY(co_await floor_.echo());
      }
      CO_TRY(sandboxes.emplace_back(), co_await api_.create());
      CO_TRY(co_await api_.echo(sandboxes.back()));
    }
    co_await clock_.sleep(10s);
    CO_TRY(const Memory after, server_.memory());
    CO_TRY(const VmmMemory bare, memory_of_vmm(floor_.id()));
    CO_TRY(co_await floor_.destroy());
    double vmms = 0;
    for (const SandboxId sandbox : sandboxes) {
      CO_TRY(const VmmMemory memory, memory_of_vmm(sandbox));
      vmms += memory.own_mib / plan_.idle_sandboxes;
      CO_TRY(co_await api_.destroy(sandbox));
    }
    const double in_server = (after.rss_mib - before.rss_mib) / plan_.idle_sandboxes;
    rows_.push_back({fmt::format("each of {} sandboxes, idle after one command", plan_.idle_sandboxes),
                     fmt::format("{:.1f} MiB in its VMM, {:.2f} MiB in the server", vmms, in_server),
                     fmt::format("{:.1f} MiB in the bare VMM", bare.own_mib),
                     verdict(vmms + in_server - bare.own_mib <= 4, "4 MiB more")});
    co_return Result<>{};
  }

  LifecyclePlan plan_;
  ApiClient& api_;
  Route& floor_;
  const ServerProcess& server_;
  Clock& clock_;
  Path scratch_;
  std::vector<Row> rows_{{"Figure", "Measured, p50", "Beside", "At most"}};
};

}  // namespace

Task<Result<std::vector<Row>>> measure_lifecycle(LifecyclePlan plan, ApiClient& api, Route& floor,
                                                 const ServerProcess& server, Clock& clock, Path scratch) {
  Run run{plan, api, floor, server, clock, std::move(scratch)};
  co_return co_await run.all();
}

}  // namespace airlock::bench
