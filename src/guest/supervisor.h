// All the processes that the host started, and init's duty to reap the rest.
#pragma once

#include <bitset>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "guest/launch.h"
#include "guest/process.h"

namespace airlock::guest {

// Any thread may call it. Nothing that a workload or the host can hold up is done under its lock.
class Supervisor {
 public:
  // A reader's hold on a process. Dropping it detaches.
  class Attachment {
   public:
    // Either the next reply, or what to wait for besides wake().
    struct Step {
      std::optional<wire::Reply> reply;
      std::vector<SharedFd> outputs;
    };

    Attachment(Supervisor& supervisor, Reader reader) : supervisor_{supervisor}, reader_{std::move(reader)} {}
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment();

    wire::Attached describe() const;
    const Fd& wake() const { return reader_.wake; }

    // `ready` are those outputs of the last step that have something to read.
    Step next(const std::vector<SharedFd>& ready);

   private:
    friend Supervisor;
    void bind(std::shared_ptr<Process> process);

    Supervisor& supervisor_;
    Reader reader_;
    std::shared_ptr<Process> process_;
  };

  Supervisor(Poller poller, Path cgroup) : poller_{std::move(poller)}, cgroup_{std::move(cgroup)} {}

  // Reaps, keeps time, and takes the output that nobody reads. SIGCHLD must be blocked in every thread.
  // Returns only if the guest cannot go on.
  Error run();

  // If the id is known, this only attaches. A retry of an id that may have been forgotten is kNotFound.
  Result<> start(const wire::StartProcess& request, Attachment& attachment);
  Result<> attach(const wire::Selector& selector, Attachment& attachment);

  Result<wire::Process> describe(const wire::Selector& selector);
  std::vector<std::string> running_ids();
  Result<> signal(const wire::SendSignal& request);
  Result<SharedFd> input(const wire::Selector& selector);
  Result<> close_input(const wire::Selector& selector);
  Result<> resize(const wire::ResizeTerminal& request);
  void forget_finished();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Processes = std::list<std::shared_ptr<Process>>;

  Result<std::shared_ptr<Process>> find(Lock& lock, const wire::Selector& selector);
  Result<> launch(Lock& lock, const Launch& plan, Channels channels, Attachment& attachment);
  Result<> check_room_for(const Process& process) const;
  void reap(const Fd& signals);
  void retire_finished();
  void forget_oldest();
  size_t bit_of(const std::string& id) const { return std::hash<std::string>{}(id) % forgotten_.size(); }
  void shrink_logs();

  std::mutex mutex_;
  std::condition_variable changed_;  // A start is decided, a process is reaped, or a tree is gone.
  std::atomic<size_t> total_log_size_ = 0;
  Poller poller_;
  Path cgroup_;
  uint64_t started_ = 0;
  Processes running_;   // In the order of their starts.
  Processes finished_;  // In the order of their exits.
  size_t finished_weight_ = 0;

  // A bit for each forgotten id, by its hash. A collision can refuse a retry, but never lets one run twice.
  std::bitset<kMiB> forgotten_;
};

}  // namespace airlock::guest
