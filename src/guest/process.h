// One process that the host started, from before it runs until its last descendant is gone.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>

#include "guest/cgroup.h"
#include "guest/channels.h"
#include "guest/output_log.h"
#include "guest/poller.h"

namespace airlock::guest {

struct Reader {
  uint64_t position = 0;
  Fd wake;  // An eventfd, written when the log has grown or the process has finished.
};

// While readers are attached, only a reader that has caught up takes more output from the process, so the
// fastest one sets the pace. Without any, the poller does. Guarded by the supervisor's mutex.
class Process : public std::enable_shared_from_this<Process> {
 public:
  Process(wire::Command command, Channels channels, Cgroup cgroup, Poller& poller,
          std::atomic<size_t>& total_log_size);

  const wire::Command& command() const { return command_; }
  wire::Process describe() const;

  // What the record of its command takes in memory.
  size_t weight() const { return weight_; }

  Result<> arm_timeout();

  void attach(Reader& reader);
  void detach(const Reader& reader);

  // Output or a gap; after all of those, the exit. Nothing means: wait for the reader's eventfd, or for one
  // of the outputs and then pump it.
  std::optional<wire::Reply> read(Reader& reader) const;
  const std::vector<Channels::Output>& outputs() const { return channels_.outputs; }
  void pump(const SharedFd& output, const Reader* on_behalf_of);

  // Of the log, how much no reader still depends on; and gives up half of the log from that.
  uint64_t spare_output() const { return needed_from() - std::min(needed_from(), log_.begin()); }
  void shrink_log() { log_.shrink(log_.size() / 2, needed_from()); }

  Result<SharedFd> input() const;
  Result<> close_input();
  Result<> resize(const wire::TerminalSize& size);
  void signal(int number, bool tree);

  void on_reaped(int wait_status);

  // Nobody can find it any more, though descendants may keep it here. Frees all that no reader needs.
  void forget();

  // For a process that never came to be.
  void abandon();

  bool reaped() const { return wait_status_.has_value(); }
  bool finished() const { return exit_.has_value(); }
  bool tree_gone() const { return tree_gone_; }

  std::atomic<pid_t> pid = 0;
  bool starting = true;  // Until it is known whether the program runs, no caller may find it.

 private:
  uint64_t needed_from() const;
  size_t take_output(const SharedFd& output);
  void drain_outputs();
  void choose_who_pumps();
  void wake_readers(const Reader* except) const;
  void on_timeout();
  void watch_tree();
  void check_tree();
  void on_tree_gone();
  void finish();
  void release(Fd& watched);

  wire::Command command_;
  size_t weight_;
  Channels channels_;
  Cgroup cgroup_;
  Poller& poller_;
  OutputLog log_;
  std::list<Reader*> readers_;
  Fd timer_;
  Fd tree_events_;
  std::optional<int> wait_status_;
  std::optional<wire::Exit> exit_;
  bool killed_ = false;
  bool timed_out_ = false;
  bool tree_gone_ = false;
  bool forgotten_ = false;
};

}  // namespace airlock::guest
