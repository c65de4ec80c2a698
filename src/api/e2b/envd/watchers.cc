#include "api/e2b/envd/watchers.h"

#include <algorithm>
#include <ranges>

#include "api/e2b/envd/call.h"
#include "api/e2b/envd/limits.h"
#include "base/defer.h"

namespace airlock::api::e2b::envd {
namespace {

using agent::FileEvent;

size_t weight_of(const FileEvent& event) { return sizeof event + event.name.size(); }

}  // namespace

Failure events_lost() {
  return fail(Code::kConflict,
              "the watch fell behind, and events were lost; list the directory and watch again");
}

Watcher::Watcher(std::shared_ptr<control::Supervisor> sandbox, WatchRequest request, Clock& clock)
    : sandbox_{std::move(sandbox)}, request_{std::move(request)}, clock_{clock}, polled_at_{clock.now()} {}

Task<Mutex::Lock> Watcher::begin_poll() {
  polled_at_ = clock_.now();
  return polls_.lock();
}

void Watcher::take(size_t count) {
  for (; count > 0; --count) {
    queued_bytes_ -= weight_of(queue_.front());
    queue_.pop_front();
  }
  changed_.notify_all();
}

bool Watcher::is_full() const { return queued_bytes_ >= kWatcherQueueBytes; }

void Watcher::push(FileEvent event) { queued_bytes_ += weight_of(queue_.emplace_back(std::move(event))); }

// Not through session::Agents, whose connections keep a sandbox in use.
Task<Result<agent::FileWatch>> Watcher::open() {
  const Defer tried{[this, life = sandbox_->ref()] {
    life_ = life;
    changed_.notify_all();
  }};
  CO_TRY(auto stream, co_await sandbox_->dial());
  agent::Client client{std::move(stream), clock_};
  co_return co_await client.watch(request_.directory, request_.recursive);
}

// Never returns: what has been queued can still be polled after the watch has ended.
Task<> Watcher::follow(Result<agent::FileWatch> watch) {
  std::optional<Error> end;
  while (!end) {
    if (watch) {
      co_await race(store_in(end, collect(*watch)), sandbox_->wait_until([this] { return is_behind(); }));
    } else {
      end = watch.error();
    }
    if (!end && is_full()) end = events_lost().error();
    if (end && !co_await is_caused_by_leaving(*end, *sandbox_, *life_, clock_)) break;
    end.reset();
    co_await sandbox_->wait_until([this] { return sandbox_->is_usable(); });
    watch = co_await open();
  }
  if (end->code == Code::kNotFound) {
    push({.kind = FileEvent::Kind::kRemoved});
  } else {
    health_ = Failure{*end};
  }
  watch = Failure{*end};  // Closes its connection.
  life_.reset();
  changed_.notify_all();
  co_await Notifier{}.wait();
}

Task<Error> Watcher::collect(agent::FileWatch& watch) {
  while (true) {
    while (is_full()) co_await changed_.wait();
    auto event = co_await watch.next();
    if (!event) co_return event.error();
    if (event->kind == FileEvent::Kind::kOverflowed) co_return events_lost().error();
    push(*std::move(event));
  }
}

Task<> Watcher::wait_until_unwanted() {
  while (!removed_ && clock_.now() < polled_at_ + kWatcherPatience) {
    co_await race(changed_.wait(), clock_.sleep(polled_at_ + kWatcherPatience - clock_.now()));
  }
}

Task<Result<std::string>> Watchers::create(std::shared_ptr<control::Supervisor> sandbox,
                                           WatchRequest request) {
  const SandboxId id = sandbox->ref().id;
  const auto watcher = std::make_shared<Watcher>(std::move(sandbox), std::move(request), clock_);
  CO_TRY(agent::FileWatch watch, co_await watcher->open());
  if (watchers_.count(id) >= kMostWatchersPerSandbox || watchers_.size() >= kMostWatchers) {
    co_return fail(Code::kExhausted, "a sandbox may have {} watchers that are polled, and the server {}",
                   kMostWatchersPerSandbox, kMostWatchers);
  }
  background_.spawn(run(watchers_.emplace(id, watcher), std::move(watch)));
  co_return watcher->id();
}

Result<std::shared_ptr<Watcher>> Watchers::find(SandboxId sandbox, std::string_view id) const {
  const auto [first, last] = watchers_.equal_range(sandbox);
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second->id() == id && !entry->second->removed_) return entry->second;
  }
  return fail(Code::kNotFound,
              "there is no such watcher; one ends after an hour without a poll, and when its sandbox or the "
              "server restarts");
}

Result<> Watchers::remove(SandboxId sandbox, std::string_view id) {
  TRY(const auto watcher, find(sandbox, id));
  watcher->removed_ = true;
  watcher->changed_.notify_all();
  return {};
}

Task<> Watchers::catch_up(SandboxId sandbox) {
  while (true) {
    const auto [first, last] = watchers_.equal_range(sandbox);
    const auto late = std::find_if(first, last, [](const auto& entry) { return entry.second->is_behind(); });
    if (late == last) co_return;
    const std::shared_ptr<Watcher> watcher = late->second;
    co_await watcher->changed_.wait();
  }
}

Task<> Watchers::run(Table::iterator entry, agent::FileWatch watch) {
  Watcher& watcher = *entry->second;
  const Defer drop{[&] {
    watcher.changed_.notify_all();
    watchers_.erase(entry);
  }};
  control::Supervisor& sandbox = *watcher.sandbox_;
  const auto has_lost_its_processes = [&sandbox, timeline = sandbox.timeline()] {
    return !sandbox.check_alive() || sandbox.timeline() != timeline;
  };
  co_await race(watcher.follow(std::move(watch)),
                race(watcher.wait_until_unwanted(), sandbox.wait_until(has_lost_its_processes)));
}

}  // namespace airlock::api::e2b::envd
