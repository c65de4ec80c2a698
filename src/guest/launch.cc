#include "guest/launch.h"

#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "guest/defaults.h"
#include "wire/limits.h"
#include "wire/refusal.h"

namespace airlock::guest {
namespace {

using wire::Refusal;

Result<> check(const wire::Command& command) {
  if (command.id().empty() || command.id().size() > wire::kMaxIdSize) {
    return fail(Code::kInvalid, "a process's id must be 1 to {} bytes", wire::kMaxIdSize);
  }
  if (command.tag().size() > wire::kMaxNameSize) {
    return fail(Code::kInvalid, "a tag may have {} bytes", wire::kMaxNameSize);
  }
  if (std::cmp_greater(command.argv_size(), wire::kMaxArguments) ||
      std::cmp_greater(command.env_size(), wire::kMaxVariables) ||
      command.ByteSizeLong() > wire::kMaxCommandSize) {
    return fail(Code::kTooLarge, "a command may have {} arguments, {} variables and {} bytes",
                wire::kMaxArguments, wire::kMaxVariables, wire::kMaxCommandSize);
  }
  const auto has_nul = [](const std::string& text) { return text.contains('\0'); };
  if (command.argv().empty() || std::ranges::any_of(command.argv(), has_nul)) {
    return fail(Code::kInvalid, "a command needs a program, and may not contain NUL");
  }
  for (const wire::Pair& variable : command.env()) {
    const std::string& name = variable.name();
    if (name.empty() || name.contains('=') || has_nul(name) || has_nul(variable.value())) {
      return fail(Code::kInvalid, "{} is not a valid environment variable", name);
    }
  }
  return {};
}

std::vector<std::string> places_to_look(const std::string& program, std::string_view search_path) {
  if (program.empty() || program.contains('/')) return {program};
  std::vector<std::string> places;
  for (const std::string_view directory : split(search_path, ':')) {
    places.push_back(fmt::format("{}/{}", directory.empty() ? "." : directory, program));
  }
  return places;
}

template <typename Strings>
std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The child shares the agent's memory until it runs the program. So it allocates nothing and takes no lock,
// and this is also where it leaves word of a failure.
struct Child {
  enum class Step { kSetUp, kEnterDirectory, kRun };

  const Launch& launch;
  const std::array<SharedFd, 3>& standard;
  std::vector<std::string> places;
  std::vector<char*> argv;
  std::vector<char*> envp;

  Step step = Step::kSetUp;
  int error = 0;
};

bool set_up(const Child& child) {
  for (int fd = 0; fd < 3; ++fd) {
    if (::dup2(child.standard[fd]->get(), fd) < 0) return false;
  }
  if (::setsid() < 0) return false;
  if (child.launch.command.has_terminal() && ::ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) return false;
  // The C library's versions of these would act on the agent's threads.
  const Account& account = child.launch.account;
  const sigset_t none{};
  return ::syscall(SYS_setgroups, account.groups.size(), account.groups.data()) == 0 &&
         ::syscall(SYS_setresgid, account.gid, account.gid, account.gid) == 0 &&
         ::syscall(SYS_setresuid, account.uid, account.uid, account.uid) == 0 &&
         ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

// Returns only with an error number. A sanitizer would leave its marks on the stack when it does not.
[[clang::no_sanitize("address")]] int become_program(Child& child) {
  if (!set_up(child)) return errno;
  child.step = Child::Step::kEnterDirectory;
  if (::chdir(child.launch.command.cwd().c_str()) < 0) return errno;
  child.step = Child::Step::kRun;
  int error = ENOENT;
  for (const std::string& place : child.places) {
    ::execve(place.c_str(), child.argv.data(), child.envp.data());
    if (errno == ENOENT || errno == ENOTDIR) continue;
    if (errno != EACCES) return errno;
    // A directory in PATH that this user may not search says nothing about the program.
    if (child.places.size() == 1 || ::access(place.c_str(), F_OK) == 0) error = EACCES;
  }
  return error;
}

[[noreturn, clang::no_sanitize("address")]] void run_child(Child* child) {
  child->error = become_program(*child);
  ::_exit(127);
}

// The C library has no clone3, and only clone3 starts a child inside a cgroup: moving it there afterwards
// waits for milliseconds in the kernel, and gets round pids.max. Gives the pid, or a negated error number.
long clone3(clone_args& arguments, Child& child) {
  long result = SYS_clone3;
  asm volatile(
      "syscall\n"
      "test %%rax, %%rax\n"
      "jnz 1f\n"
      "mov %[child], %%rdi\n"  // The child, on its own stack.
      "call *%[function]\n"
      "1:"
      : "+a"(result)
      : "D"(&arguments), "S"(sizeof arguments), [child] "d"(&child), [function] "b"(&run_child)
      : "rcx", "r11", "cc", "memory");
  return result;
}

Failure explain(const Child& child) {
  const wire::Command& command = child.launch.command;
  const bool entering = child.step == Child::Step::kEnterDirectory;
  Failure failure =
      system_failure(child.error, entering ? "enter " + command.cwd() : "run " + command.argv(0));
  if (child.step == Child::Step::kSetUp || child.error == E2BIG || failure.error().code == Code::kExhausted) {
    return failure;
  }
  const Refusal::Cause cause = entering                ? Refusal::BAD_DIRECTORY
                               : child.error == ENOENT ? Refusal::PROGRAM_NOT_FOUND
                                                       : Refusal::PROGRAM_NOT_EXECUTABLE;
  return wire::failure_caused_by(cause, failure.error().message);
}

}  // namespace

Result<Launch> Launch::prepare(wire::Command command) {
  TRY(check(command));
  const RunDefaults defaults = load_defaults();
  TRY(Account account, Accounts::load().find(command.user().empty() ? defaults.user : command.user()));
  if (command.cwd().empty()) command.set_cwd(defaults.cwd);
  if (command.cwd().empty()) command.set_cwd(file_exists(account.home) ? "~" : "/");
  const auto cwd = account.resolve(command.cwd());
  if (!cwd) return wire::failure_caused_by(Refusal::BAD_DIRECTORY, cwd.error().message);
  command.set_cwd(cwd->native());
  command.set_user(account.name);

  Environment environment = default_environment(account, read_file("/etc/environment", kMiB).value_or(""));
  for (const auto& [name, value] : defaults.env) environment[name] = value;
  if (command.has_terminal()) environment.emplace("TERM", "xterm-256color");
  for (const wire::Pair& variable : command.env()) environment[variable.name()] = variable.value();
  if (defaults.env.contains("PATH")) environment[kPathKeeper] = environment["PATH"];
  return Launch{
      .command = std::move(command), .account = std::move(account), .environment = std::move(environment)};
}

Result<> Launch::spawn(const std::array<SharedFd, 3>& standard, const Fd& cgroup,
                       std::atomic<pid_t>& pid) const {
  std::vector<std::string> variables;
  variables.reserve(environment.size());
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  Child child{.launch = *this,
              .standard = standard,
              .places = places_to_look(command.argv(0), environment.at("PATH")),
              .argv = pointers_to(command.argv()),
              .envp = pointers_to(variables)};

  alignas(16) std::array<char, 32 * kKiB> stack;
  clone_args arguments{.flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | CLONE_INTO_CGROUP,
                       .parent_tid = reinterpret_cast<uintptr_t>(&pid),
                       .exit_signal = SIGCHLD,
                       .stack = reinterpret_cast<uintptr_t>(stack.data()),
                       .stack_size = stack.size(),
                       .cgroup = static_cast<uint64_t>(cgroup.get())};
  const long result = clone3(arguments, child);
  if (result == -EAGAIN) return fail(Code::kExhausted, "the sandbox has as many processes as it may");
  if (result < 0) return system_failure(static_cast<int>(-result), "start a process");
  if (child.error != 0) return explain(child);
  return {};
}

}  // namespace airlock::guest
