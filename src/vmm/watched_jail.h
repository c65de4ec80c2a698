// A VMM's jail, its console and its control connection, and the watch over all three.
#pragma once

#include "base/clock.h"
#include "launcher/client.h"
#include "vmm/console.h"
#include "vmm/driver.h"
#include "vmm/guest_links.h"

namespace airlock::vmm {

// Shared with its background tasks, which unwind after a dropped VM has gone.
class WatchedJail {
 public:
  using Shared = std::shared_ptr<WatchedJail>;

  // `is_fenced` is Context::is_frozen.
  WatchedJail(Clock& clock, Duration patience, std::function<bool()> is_fenced, launcher::JailHandle jail)
      : handle{std::move(jail)}, clock_{clock}, patience_{patience}, is_fenced_{std::move(is_fenced)} {}

  // The first reason given is the one reported.
  void kill(std::string reason);

  // Always an error, which says why the VM ended.
  Task<Result<>> until_ended();
  bool launcher_lost() const { return launcher_lost_; }

  // A VMM that fails a request is in an unknown state, so it is killed.
  Task<Result<>> ask(std::string doing, Task<Result<>> request);

  // The same, but for a request that changes nothing: a VMM that merely refuses it lives on. It may take
  // `longer` than others.
  Task<Result<>> try_asking(std::string doing, Task<Result<>> request, Duration longer = {});

  // A frozen VM is not checked on, so that it costs no CPU at all.
  void set_frozen(bool frozen);

  // The background tasks. The last two need `control`.
  static Task<> drain_console(Shared jail, std::unique_ptr<Stream> stream);
  static Task<> await_ending(Shared jail);
  static Task<> watch_guest(Shared jail);
  static Task<> watch_vmm(Shared jail);

  launcher::JailHandle handle;
  Console console;
  Mutex socket_turns;
  std::shared_ptr<GuestLinks> links = std::make_shared<GuestLinks>();
  std::unique_ptr<Control> control;

 private:
  Task<Result<>> until_out_of_patience(std::string doing, Duration limit);

  Clock& clock_;
  Duration patience_;
  std::function<bool()> is_fenced_;
  Mutex turns_;
  std::optional<std::string> reason_;
  bool frozen_ = false;
  bool ended_ = false;
  bool launcher_lost_ = false;
  Notifier changed_;
};

}  // namespace airlock::vmm
