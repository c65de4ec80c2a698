// Keeps a node's lease, for as long as it runs. renewal.h has the rules.
#pragma once

#include <functional>

#include "base/clock.h"
#include "http/client.h"
#include "link/channel.h"
#include "link/renewal.h"

namespace airlock::link {

// What holds a node's VMs to its lease, from outside this process.
class Tether {
 public:
  virtual ~Tether() = default;

  // A clock that never stops or is set, even while the machine sleeps.
  virtual Duration now() const = 0;

  // At first that of the last server's lease, or zero.
  virtual Duration end() const = 0;
  bool holds() const { return now() < end(); }

  // Lets the VMs run until `end`. Those that were frozen run again on return.
  virtual Task<Result<>> extend_to(Duration end) = 0;

  // Every VM is dead on return, and none has run in between.
  virtual Task<Result<>> forfeit() = 0;
};

class Leaseholder {
 public:
  struct Options {
    Renewal identity;  // Its id, name, address and version.
    std::vector<http::Endpoint> replicas;
    std::function<Task<std::optional<Abilities>>()> describe;  // Nothing until it can run sandboxes.
    std::function<void(const Verdict&, bool had_lapsed)> on_renewal;
  };

  Leaseholder(Clock& clock, const Trust& trust, Tether& tether, Options options)
      : clock_{clock}, trust_{trust}, tether_{tether}, options_{std::move(options)} {}

  // Never ends.
  Task<> run();

  // For a change that the replicas should hear of.
  void renew_soon() { urged_.notify_all(); }

  // It has been renewed by this process, and has not lapsed or been forfeited since.
  bool is_in_force() const { return is_renewed_ && tether_.holds(); }
  Task<> wait_until_in_force();

 private:
  Task<Result<>> renew();
  Task<Result<Verdict>> ask(Renewal renewal);
  Task<Result<>> connect();

  Clock& clock_;
  const Trust& trust_;
  Tether& tether_;
  Options options_;
  std::optional<http::Client> client_;
  const Channel* channel_ = nullptr;  // Which `client_` owns.
  std::vector<http::Endpoint> untried_;
  std::string replica_;  // The address that `client_` has, or was to have.
  Duration lease_ = 90s;
  bool is_renewed_ = false;
  Notifier renewed_;
  Notifier urged_;
};

}  // namespace airlock::link
