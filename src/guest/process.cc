#include "guest/process.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "wire/limits.h"

namespace airlock::guest {
namespace {

constexpr size_t kStringOverhead = 64;

// More than the kernel buffers for a terminal, which cannot be asked how much it holds.
constexpr size_t kTerminalCapacity = 128 * kKiB;

size_t unread_bytes(const Channels::Output& output) {
  if (output.source == wire::Output::TERMINAL) return kTerminalCapacity;
  int count = 0;
  ::ioctl(output.fd->get(), FIONREAD, &count);
  return static_cast<size_t>(count);
}

}  // namespace

Process::Process(wire::Command command, Channels channels, Cgroup cgroup, Poller& poller,
                 std::atomic<size_t>& total_log_size)
    : command_{std::move(command)},
      weight_{command_.ByteSizeLong() + kStringOverhead * (command_.argv_size() + 2 * command_.env_size())},
      channels_{std::move(channels)},
      cgroup_{std::move(cgroup)},
      poller_{poller},
      log_{total_log_size} {
  // A terminal whose last user closes it hangs up, so that is held open until the process has ended.
  if (!command_.has_terminal()) channels_.standard = {};
}

wire::Process Process::describe() const {
  wire::Process description;
  *description.mutable_command() = command_;
  description.set_pid(pid);
  if (exit_) *description.mutable_exit() = *exit_;
  return description;
}

Result<> Process::arm_timeout() {
  const uint64_t limit = command_.timeout_ms();
  if (limit == 0) return {};
  timer_.reset(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  // It repeats, as it may first expire before there is anybody to kill.
  const itimerspec when{.it_interval = {.tv_nsec = 100'000'000},
                        .it_value = {.tv_sec = static_cast<time_t>(limit / 1000),
                                     .tv_nsec = static_cast<long>(limit % 1000 * 1'000'000)}};
  if (!timer_ || ::timerfd_settime(timer_.get(), 0, &when, nullptr) < 0) return errno_error("set a timer");
  return poller_.watch(timer_, EPOLLIN, [self = shared_from_this()] { self->on_timeout(); });
}

void Process::on_timeout() {
  uint64_t expirations = 0;
  if (::read(timer_.get(), &expirations, sizeof expirations) < 0) return;
  timed_out_ = true;
  signal(SIGKILL, true);
}

void Process::attach(Reader& reader) {
  reader.position = std::min(reader.position, log_.end());
  readers_.push_back(&reader);
  choose_who_pumps();
}

void Process::detach(const Reader& reader) {
  std::erase(readers_, &reader);
  choose_who_pumps();
  if (forgotten_) forget();
}

// After the exit the poller goes on, and discards: a descendant that writes is neither blocked nor killed.
void Process::choose_who_pumps() {
  for (const auto& [source, fd] : channels_.outputs) {
    if (readers_.empty() || finished()) {
      std::ignore = poller_.watch(*fd, EPOLLIN, [self = shared_from_this(), fd] { self->pump(fd, nullptr); });
    } else {
      poller_.forget(*fd);
    }
  }
}

std::optional<wire::Reply> Process::read(Reader& reader) const {
  auto reply = log_.read(reader.position);
  if (!reply && exit_) *reply.emplace().mutable_exit() = *exit_;
  return reply;
}

void Process::pump(const SharedFd& output, const Reader* on_behalf_of) {
  if (take_output(output) > 0 && !finished()) wake_readers(on_behalf_of);
}

// Reads once, and lets go of an output that has ended.
size_t Process::take_output(const SharedFd& output) {
  const auto open = std::ranges::find(channels_.outputs, output, &Channels::Output::fd);
  if (open == channels_.outputs.end()) return 0;
  std::array<char, wire::kMaxOutputSize> buffer;
  const ssize_t count = ::read(output->get(), buffer.data(), buffer.size());
  if (count > 0) {
    if (!finished()) log_.append(open->source, {buffer.data(), static_cast<size_t>(count)});
    return count;
  }
  if (count == 0 || errno != EAGAIN) {
    poller_.forget(*output);
    channels_.outputs.erase(open);
  }
  return 0;
}

// Takes what has been written so far, and not what a descendant may go on writing for ever.
void Process::drain_outputs() {
  for (const Channels::Output& output : std::vector{channels_.outputs}) {
    for (size_t left = unread_bytes(output); left > 0;) {
      const size_t count = take_output(output.fd);
      left = count == 0 ? 0 : left - std::min(left, count);
    }
  }
}

void Process::wake_readers(const Reader* except) const {
  for (const Reader* reader : readers_) {
    if (reader != except) ::eventfd_write(reader->wake.get(), 1);
  }
}

uint64_t Process::needed_from() const {
  if (readers_.empty()) return log_.end();
  return std::ranges::max(readers_, {}, &Reader::position)->position;
}

Result<SharedFd> Process::input() const {
  if (!channels_.input) return fail(Code::kConflict, "the process's input is closed");
  return channels_.input;
}

Result<> Process::close_input() {
  if (command_.has_terminal())
    return fail(Code::kConflict, "a terminal's input cannot be closed; send Ctrl-D");
  channels_.input.reset();
  return {};
}

Result<> Process::resize(const wire::TerminalSize& size) {
  if (!command_.has_terminal()) return fail(Code::kConflict, "the process has no terminal");
  return finished() ? Result<>{} : set_terminal_size(*channels_.input, size);
}

void Process::signal(int number, bool tree) {
  const bool kill_all = tree && number == SIGKILL;
  killed_ = killed_ || kill_all;
  if (tree && !tree_gone_) cgroup_.signal(number);
  // Root can leave its cgroup. Until the process is reaped, its pid can be nobody else's.
  if ((!tree || kill_all) && pid > 0 && !reaped()) ::kill(pid, number);
}

void Process::on_reaped(int wait_status) {
  wait_status_ = wait_status;
  release(timer_);
  if (!killed_) finish();
  if (cgroup_.remove()) {
    on_tree_gone();
  } else {
    watch_tree();
  }
}

void Process::watch_tree() {
  tree_events_ = cgroup_.open_events().value_or(Fd{});
  if (poller_.watch(tree_events_, EPOLLPRI, [self = shared_from_this()] { self->check_tree(); })) {
    check_tree();
  } else if (!finished()) {
    finish();  // An exit that comes early is better than none.
  }
}

void Process::check_tree() {
  if (Cgroup::is_populated(tree_events_)) return;
  release(tree_events_);
  cgroup_.remove_with_subgroups();
  on_tree_gone();
}

void Process::on_tree_gone() {
  tree_gone_ = true;
  if (!finished()) finish();
}

void Process::finish() {
  drain_outputs();
  wire::Exit& exit = exit_.emplace();
  if (WIFSIGNALED(*wait_status_)) {
    exit.set_signal(WTERMSIG(*wait_status_));
    exit.set_timed_out(timed_out_);
  } else {
    exit.set_code(WEXITSTATUS(*wait_status_));
  }
  exit.set_time(Duration{std::chrono::system_clock::now().time_since_epoch()}.count());
  wake_readers(nullptr);
  channels_.input.reset();
  channels_.standard = {};
  choose_who_pumps();
}

void Process::forget() {
  forgotten_ = true;
  if (!readers_.empty()) return;
  log_.shrink(0, log_.end());
  command_ = {};
}

void Process::abandon() {
  release(timer_);
  cgroup_.remove();
  for (const auto& output : channels_.outputs) poller_.forget(*output.fd);
  channels_ = {};
}

void Process::release(Fd& watched) {
  poller_.forget(watched);
  watched.reset();
}

}  // namespace airlock::guest
