// The first byte picks a call, and the rest is all that the guest says.
#include <cstdlib>

#include "agent/client.h"
#include "agent/test_script.h"
#include "base/loop.h"
#include "base/text.h"

namespace airlock::agent {
namespace {

constexpr uint64_t kAskedFor = 100;

void require(bool condition) {
  if (!condition) std::abort();
}

void check_text(const std::string& text) { require(to_valid_utf8(text) == text); }

void check(const FileInfo& file) {
  require(file.path.starts_with('/') && file.mode <= 07777);
  for (const std::string& text : {file.path, file.name, file.owner, file.group, file.link_text})
    check_text(text);
}

void check(const ProcessInfo& process) {
  require(process.pid > 0 && !process.spec.argv.empty());
  for (const std::string& text : process.spec.argv) check_text(text);
  for (const std::string& text : {process.spec.id, process.spec.cwd, process.spec.tag}) check_text(text);
}

Task<Result<>> follow_process(Client& client) {
  CO_TRY(ProcessStream stream, co_await client.attach(ByTag{"tag"}, kAskedFor));
  require(stream.pid() > 0);
  require(stream.position() <= kAskedFor);
  while (true) {
    const uint64_t before = stream.position();
    CO_TRY(const ProcessEvent event, co_await stream.next());
    const auto* exit = std::get_if<Exit>(&event);
    require(exit != nullptr ? exit->code >= 0 && exit->code <= 255
                            : stream.position() > before && stream.position() < kPositionLimit);
  }
}

Task<Result<>> download(Client& client) {
  CO_TRY(FileReader reader, co_await client.read_file({.path = "f"}, {.length = kAskedFor}));
  for (uint64_t total = 0;;) {
    CO_TRY(const std::string_view piece, co_await reader.read());
    total += piece.size();
    require(total <= kAskedFor && (!piece.empty() || reader.length().value_or(total) == total));
  }
}

Task<Result<>> follow_watch(Client& client) {
  CO_TRY(FileWatch watch, co_await client.watch({.path = "d"}, true));
  while (true) {
    CO_TRY(const FileEvent event, co_await watch.next());
    check_text(event.name);
  }
}

template <typename T>
Task<Result<>> check_each(Task<Result<std::vector<T>>> listing) {
  CO_TRY(const auto entries, co_await std::move(listing));
  for (const T& entry : entries) check(entry);
  co_return Result<>{};
}

Task<Result<>> greet(Client& client) {
  CO_TRY(const Hello hello, co_await client.hello());
  check_text(hello.kernel_release);
  co_return Result<>{};
}

Task<Result<>> measure(Client& client) {
  CO_TRY(const Usage usage, co_await client.usage());
  if (usage.memory_used > usage.memory_total || usage.disk_total >= kPositionLimit) std::abort();
  co_return Result<>{};
}

Task<Result<>> call(Client& client, uint8_t choice) {
  switch (choice % 7) {
    case 0:
      return follow_process(client);
    case 1:
      return download(client);
    case 2:
      return follow_watch(client);
    case 3:
      return check_each(client.list({.path = "d"}, 1));
    case 4:
      return check_each(client.list_processes());
    case 6:
      return measure(client);
    default:
      return greet(client);
  }
}

void converse(uint8_t choice, std::string_view replies) {
  Loop loop;
  ManualClock clock;
  Script script;
  script.say(replies);
  Client client{std::make_unique<ScriptedStream>(script), clock};
  const Result<> outcome = loop.run(call(client, choice));
  if (outcome) return;
  const Error& error = outcome.error();
  require(error.code != Code::kInternal && error.code != Code::kUnauthenticated);
  require(error.message.size() < 4 * kKiB && printable(error.message) == error.message);
}

}  // namespace
}  // namespace airlock::agent

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) airlock::agent::converse(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
