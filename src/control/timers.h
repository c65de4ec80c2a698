// Says what a sandbox's Lifecycle calls for, and when. It only reckons: the Supervisor waits and acts.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "model/operation.h"

namespace airlock::control {

// An action that failed is tried again after the first of these, and then twice as late each time.
inline constexpr Duration kFirstBackOff = 5s;
inline constexpr Duration kLongestBackOff = 10min;

// Use costs no write of its own. The first one marks the stored Activity as in use, and the true times follow
// after this much quiet. A server that finds the mark counts from its own start, and so is never early.
inline constexpr Duration kQuietBeforeSaving = 10s;

// A guest is busy while it uses this much of one CPU.
inline constexpr double kBusyShare = 0.1;

class Timers {
 public:
  // Begins with the sandbox's stored activity, and follows its state and lifecycle as they change.
  Timers(const Sandbox& sandbox, Clock& clock);

  // Between these two, a running sandbox is not idle.
  void enter(Use use);
  void leave(Use use);
  bool in_use() const { return users_ > 0; }

  // As if a command had ended then.
  void restart_idle_clocks(Time since);

  // The sandbox is about to run, perhaps in another VM.
  void note_running();
  void note_outcome(OperationKind kind, bool succeeded);

  bool wants_cpu_time() const;
  void note_cpu_time(const Result<Duration>& total);

  // What to store now, which is then taken to be stored.
  Activity save();
  bool is_marked() const { return activity_.in_use; }
  bool wants_saving() const;

  // The first of its idle deadlines, and the end of its Expiry.
  std::optional<Time> next_end() const;
  bool has_outlived() const;

  // The weightiest operation whose time has come.
  std::optional<OperationKind> due() const;

  // The first moment at which an operation, a sample or a save is due, as things stand.
  std::optional<Time> next() const;

 private:
  struct Deadline {
    OperationKind kind;
    Time at;
  };
  struct BackOff {
    Duration delay{};
    Time until;
  };

  bool is_running() const { return sandbox_.state == SandboxState::kRunning; }
  Activity current() const;
  std::vector<Deadline> idle_deadlines() const;
  std::optional<Deadline> expiry() const;
  std::vector<Deadline> deadlines() const;
  std::optional<Time> next_sample() const;
  std::optional<Time> next_save() const;

  const Sandbox& sandbox_;
  Clock& clock_;
  Activity activity_;
  size_t users_ = 0;
  size_t commanders_ = 0;
  std::optional<Duration> cpu_time_;
  Time sampled_at_;
  std::map<OperationKind, BackOff> back_offs_;
};

}  // namespace airlock::control
