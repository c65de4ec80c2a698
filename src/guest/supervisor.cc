#include "guest/supervisor.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "wire/limits.h"

namespace airlock::guest {
namespace {

constexpr size_t kMaxRunningWeight = 16 * kMiB;
constexpr size_t kMaxFinished = 1024;
constexpr size_t kMaxFinishedWeight = 4 * kMiB;
constexpr size_t kMaxTotalLogSize = 16 * kMiB;
constexpr auto kKillLimit = 45s;

bool matches(const Process& process, const wire::Selector& selector) {
  switch (selector.by_case()) {
    case wire::Selector::kId:
      return process.command().id() == selector.id();
    case wire::Selector::kPid:
      return std::cmp_equal(process.pid.load(), selector.pid());
    case wire::Selector::kTag:
      return !selector.tag().empty() && process.command().tag() == selector.tag();
    default:
      return false;
  }
}

}  // namespace

Supervisor::Attachment::~Attachment() {
  const Lock lock{supervisor_.mutex_};
  if (process_) process_->detach(reader_);
}

void Supervisor::Attachment::bind(std::shared_ptr<Process> process) {
  process_ = std::move(process);
  process_->attach(reader_);
}

wire::Attached Supervisor::Attachment::describe() const {
  const Lock lock{supervisor_.mutex_};
  wire::Attached attached;
  *attached.mutable_process() = process_->describe();
  attached.set_position(reader_.position);
  return attached;
}

Supervisor::Attachment::Step Supervisor::Attachment::next(const std::vector<SharedFd>& ready) {
  const Lock lock{supervisor_.mutex_};
  for (const SharedFd& output : ready) process_->pump(output, &reader_);
  supervisor_.shrink_logs();
  Step step{.reply = process_->read(reader_)};
  if (!step.reply) {
    for (const auto& output : process_->outputs()) step.outputs.push_back(output.fd);
  }
  return step;
}

Error Supervisor::run() {
  sigset_t children{};
  ::sigaddset(&children, SIGCHLD);
  const Fd signals{::signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)};
  Lock lock{mutex_};
  Result<> running = poller_.watch(signals, EPOLLIN, [&] { reap(signals); });
  while (running) {
    running = poller_.run_once(lock);
    retire_finished();
    shrink_logs();
    changed_.notify_all();
  }
  return running.error();
}

void Supervisor::reap(const Fd& signals) {
  signalfd_siginfo info{};
  if (::read(signals.get(), &info, sizeof info) < 0) return;
  // A fork bomb makes orphans as fast as they can be reaped, so the lock is given up between batches.
  for (int batch = 0; batch < 64; ++batch) {
    int status = 0;
    const pid_t pid = ::waitpid(-1, &status, WNOHANG);
    if (pid <= 0) return;
    const auto ours =
        std::ranges::find_if(running_, [&](const auto& each) { return each->pid == pid && !each->reaped(); });
    if (ours != running_.end()) (*ours)->on_reaped(status);
  }
  ::raise(SIGCHLD);
}

void Supervisor::retire_finished() {
  for (auto next = running_.begin(); next != running_.end();) {
    const auto process = next++;
    if (!(*process)->finished() || (*process)->starting) continue;
    finished_weight_ += (*process)->weight();
    finished_.splice(finished_.end(), running_, process);
  }
  while (finished_.size() > kMaxFinished || finished_weight_ > kMaxFinishedWeight) forget_oldest();
}

void Supervisor::forget_oldest() {
  finished_weight_ -= finished_.front()->weight();
  forgotten_.set(bit_of(finished_.front()->command().id()));
  finished_.front()->forget();
  finished_.pop_front();
}

// The largest logs pay, so that a flood does not cost a quiet process its few lines.
void Supervisor::shrink_logs() {
  while (total_log_size_ > kMaxTotalLogSize) {
    Process* largest = nullptr;
    for (const Processes* processes : {&finished_, &running_}) {
      for (const auto& each : *processes) {
        if (largest == nullptr || each->spare_output() > largest->spare_output()) largest = each.get();
      }
    }
    const size_t before = total_log_size_;
    if (largest != nullptr) largest->shrink_log();
    if (total_log_size_ == before) return;
  }
}

Result<std::shared_ptr<Process>> Supervisor::find(Lock& lock, const wire::Selector& selector) {
  const auto selected = [&](const auto& process) { return matches(*process, selector); };
  const auto undecided = [&](const auto& process) { return process->starting && selected(process); };
  if (!changed_.wait_for(lock, kKillLimit, [&] { return std::ranges::none_of(running_, undecided); })) {
    return fail(Code::kTimeout, "the process is stuck in its start");
  }
  for (const Processes* processes : {&running_, &finished_}) {
    const auto found = std::find_if(processes->rbegin(), processes->rend(), selected);
    if (found != processes->rend()) return *found;
  }
  return fail(Code::kNotFound, "there is no such process");
}

Result<> Supervisor::start(const wire::StartProcess& request, Attachment& attachment) {
  const wire::Command& command = request.command();
  // This reads files, so it comes before the lock; but a retry must attach even if it has failed.
  const Result<Launch> plan = Launch::prepare(command);
  Result<Channels> channels = plan ? Channels::open(plan->command, plan->account) : Failure{plan.error()};

  Lock lock{mutex_};
  wire::Selector same_id;
  same_id.set_id(command.id());
  auto known = find(lock, same_id);
  if (known) {
    attachment.bind(*std::move(known));
    return {};
  }
  if (known.error().code != Code::kNotFound) return Failure{known.error()};
  if (request.retry() && forgotten_.test(bit_of(command.id()))) return Failure{known.error()};
  if (!channels) return Failure{channels.error()};
  return launch(lock, *plan, *std::move(channels), attachment);
}

Result<> Supervisor::check_room_for(const Process& process) const {
  size_t weight = process.weight();
  for (const auto& each : running_) weight += each->weight();
  if (running_.size() < wire::kMaxRunningProcesses && weight <= kMaxRunningWeight) return {};
  return fail(Code::kExhausted, "at most {} commands, of {} MiB in all, may run at once",
              wire::kMaxRunningProcesses, kMaxRunningWeight / kMiB);
}

// The process is listed and has its reader before it exists, as it may end before this thread runs again.
Result<> Supervisor::launch(Lock& lock, const Launch& plan, Channels channels, Attachment& attachment) {
  const Cgroup cgroup{cgroup_ / std::to_string(++started_)};
  auto standard = channels.standard;
  const auto process =
      std::make_shared<Process>(plan.command, std::move(channels), cgroup, poller_, total_log_size_);
  TRY(check_room_for(*process));
  TRY(const Fd directory, cgroup.create());
  running_.push_back(process);
  attachment.bind(process);

  Result<> outcome = process->arm_timeout();
  if (outcome) {
    lock.unlock();
    outcome = plan.spawn(standard, directory, process->pid);
    standard = {};
    lock.lock();
  }
  if (!outcome) {
    changed_.wait(lock, [&] { return process->pid == 0 || process->reaped(); });
    process->abandon();
    running_.remove(process);
  }
  process->starting = false;
  retire_finished();
  changed_.notify_all();
  return outcome;
}

Result<> Supervisor::attach(const wire::Selector& selector, Attachment& attachment) {
  Lock lock{mutex_};
  TRY(auto process, find(lock, selector));
  attachment.bind(std::move(process));
  return {};
}

Result<wire::Process> Supervisor::describe(const wire::Selector& selector) {
  Lock lock{mutex_};
  TRY(const auto process, find(lock, selector));
  return process->describe();
}

std::vector<std::string> Supervisor::running_ids() {
  const Lock lock{mutex_};
  std::vector<std::string> ids;
  for (const auto& process : running_) {
    if (!process->starting) ids.push_back(process->command().id());
  }
  return ids;
}

Result<> Supervisor::signal(const wire::SendSignal& request) {
  if (request.signal() < 1 || request.signal() > wire::kMaxSignal) {
    return fail(Code::kInvalid, "a signal is a number from 1 to {}", wire::kMaxSignal);
  }
  Lock lock{mutex_};
  TRY(const auto process, find(lock, request.process()));
  process->signal(static_cast<int>(request.signal()), request.tree());
  if (request.tree() && request.signal() == SIGKILL &&
      !changed_.wait_for(lock, kKillLimit, [&] { return process->tree_gone(); })) {
    return fail(Code::kTimeout, "the process was killed, but has not gone yet");
  }
  return {};
}

Result<SharedFd> Supervisor::input(const wire::Selector& selector) {
  Lock lock{mutex_};
  TRY(const auto process, find(lock, selector));
  return process->input();
}

Result<> Supervisor::close_input(const wire::Selector& selector) {
  Lock lock{mutex_};
  TRY(const auto process, find(lock, selector));
  return process->close_input();
}

Result<> Supervisor::resize(const wire::ResizeTerminal& request) {
  Lock lock{mutex_};
  TRY(const auto process, find(lock, request.process()));
  return process->resize(request.size());
}

void Supervisor::forget_finished() {
  const Lock lock{mutex_};
  while (!finished_.empty()) forget_oldest();
}

}  // namespace airlock::guest
