#include "agent/messages.h"

#include <sys/stat.h>

#include <algorithm>

#include "agent/connection.h"
#include "base/text.h"
#include "wire/limits.h"

namespace airlock::agent {
namespace {

using Pairs = google::protobuf::RepeatedPtrField<wire::Pair>;

constexpr uint32_t kMaxPid = 4'194'304;
constexpr uint64_t kMaxSigned = INT64_MAX;

Failure out_of_turn() { return nonsense("a reply of the wrong kind"); }

Result<std::string> read_text(const std::string& bytes, size_t limit, std::string_view what) {
  if (bytes.size() > limit || bytes.contains('\0')) return nonsense(fmt::format("a malformed {}", what));
  return to_valid_utf8(bytes);
}

Result<std::string> read_path(const std::string& bytes) {
  if (!bytes.starts_with('/')) return nonsense("a path that is not absolute");
  return read_text(bytes, wire::kMaxPathSize, "path");
}

Result<std::map<std::string, std::string>> read_pairs(const Pairs& pairs, size_t most, size_t total_size) {
  if (std::cmp_greater(pairs.size(), most)) return nonsense("too many names");
  std::map<std::string, std::string> read;
  size_t size = 0;
  for (const wire::Pair& pair : pairs) {
    size += pair.name().size() + pair.value().size();
    if (size > total_size) return nonsense("values that are too large");
    read[to_valid_utf8(pair.name())] = to_valid_utf8(pair.value());
  }
  return read;
}

// Within two centuries of 1970, so that nobody's arithmetic on it overflows.
Time read_time(int64_t nanoseconds) {
  constexpr Duration kSpan = std::chrono::years{200};
  return Time{std::clamp(Duration{nanoseconds}, -kSpan, kSpan)};
}

Result<Exit> read_exit(const wire::Exit& exit) {
  if (exit.code() > 255 || exit.signal() > wire::kMaxSignal) return nonsense("an impossible exit status");
  const auto signal = static_cast<int>(exit.signal());
  using enum Exit::Status;
  return Exit{.status = exit.timed_out() ? kTimedOut
                        : signal != 0    ? kSignaled
                                         : kExited,
              .code = signal != 0 ? 128 + signal : static_cast<int>(exit.code()),
              .signal = signal,
              .ended_at = read_time(exit.time())};
}

Result<ProcessSpec> read_command(const wire::Command& command) {
  ProcessSpec spec{.open_input = command.open_input()};
  TRY(spec.id, read_text(command.id(), wire::kMaxIdSize, "process id"));
  TRY(spec.user, read_text(command.user(), wire::kMaxNameSize, "user"));
  TRY(spec.cwd, read_path(command.cwd()));
  TRY(spec.tag, read_text(command.tag(), wire::kMaxNameSize, "tag"));
  TRY(spec.env, read_pairs(command.env(), wire::kMaxVariables, wire::kMaxCommandSize));
  if (command.argv().empty() || std::cmp_greater(command.argv_size(), wire::kMaxArguments)) {
    return nonsense("an impossible number of arguments");
  }
  for (const std::string& argument : command.argv()) spec.argv.push_back(to_valid_utf8(argument));
  if (command.has_terminal()) {
    spec.terminal = {.columns = static_cast<uint16_t>(command.terminal().columns()),
                     .rows = static_cast<uint16_t>(command.terminal().rows())};
  }
  if (command.timeout_ms() != 0) {
    constexpr uint64_t kLongest = INT64_MAX / 1'000'000;
    spec.timeout = std::chrono::milliseconds{std::min(command.timeout_ms(), kLongest)};
  }
  return spec;
}

Result<ProcessInfo> read_process_info(const wire::Process& process) {
  if (process.pid() == 0 || process.pid() > kMaxPid) return nonsense("an impossible pid");
  ProcessInfo info{.pid = process.pid()};
  TRY(info.spec, read_command(process.command()));
  if (process.has_exit()) {
    TRY(info.exit, read_exit(process.exit()));
  }
  return info;
}

Result<Output::Source> read_source(wire::Output::Source source) {
  switch (source) {
    case wire::Output::STDOUT:
      return Output::Source::kStdout;
    case wire::Output::STDERR:
      return Output::Source::kStderr;
    case wire::Output::TERMINAL:
      return Output::Source::kTerminal;
    default:
      return nonsense("output from an unknown source");
  }
}

FileType type_of(uint32_t mode) {
  if (S_ISREG(mode)) return FileType::kFile;
  if (S_ISDIR(mode)) return FileType::kDirectory;
  return S_ISLNK(mode) ? FileType::kSymlink : FileType::kOther;
}

Result<FileInfo> read_file(const wire::File& file) {
  if (file.size() > kMaxSigned || file.link_count() > kMaxSigned) return nonsense("an impossible file size");
  FileInfo info{.type = type_of(file.mode()),
                .size = file.size(),
                .mode = file.mode() & ALLPERMS,
                .modified_at = read_time(file.modified()),
                .uid = file.uid(),
                .gid = file.gid(),
                .link_count = file.link_count()};
  TRY(info.path, read_path(file.path()));
  info.name = info.path == "/" ? "/" : info.path.substr(info.path.rfind('/') + 1);
  if (info.name.empty() || info.name == "." || info.name == "..") return nonsense("a file without a name");
  TRY(info.owner, read_text(file.owner(), wire::kMaxNameSize, "owner"));
  TRY(info.group, read_text(file.group(), wire::kMaxNameSize, "group"));
  TRY(info.link_text, read_text(file.link_text(), wire::kMaxPathSize, "link"));
  TRY(info.attributes, read_pairs(file.attributes(), wire::kMaxAttributes, wire::kMaxAttributesSize));
  if (file.has_target()) {
    info.target = {.type = type_of(file.target().mode()), .mode = file.target().mode() & ALLPERMS};
    TRY(info.target->path, read_path(file.target().path()));
  }
  return info;
}

Result<FileEvent::Kind> read_event_kind(wire::FileEvent::Kind kind) {
  switch (kind) {
    case wire::FileEvent::OVERFLOWED:
      return FileEvent::Kind::kOverflowed;
    case wire::FileEvent::CREATED:
      return FileEvent::Kind::kCreated;
    case wire::FileEvent::MODIFIED:
      return FileEvent::Kind::kModified;
    case wire::FileEvent::REMOVED:
      return FileEvent::Kind::kRemoved;
    case wire::FileEvent::RENAMED:
      return FileEvent::Kind::kRenamed;
    case wire::FileEvent::ATTRIBUTES:
      return FileEvent::Kind::kAttributes;
    default:
      return nonsense("a file event of an unknown kind");
  }
}

}  // namespace

wire::Command to_message(const ProcessSpec& spec) {
  wire::Command command;
  command.set_id(spec.id);
  command.mutable_argv()->Add(spec.argv.begin(), spec.argv.end());
  command.set_user(spec.user);
  command.set_cwd(spec.cwd);
  add_pairs(spec.env, *command.mutable_env());
  command.set_tag(spec.tag);
  command.set_open_input(spec.open_input);
  if (spec.terminal) *command.mutable_terminal() = to_message(*spec.terminal);
  if (spec.timeout) {
    // Never zero, which would mean no timeout at all.
    command.set_timeout_ms(
        std::max(std::chrono::floor<std::chrono::milliseconds>(*spec.timeout), 1ms).count());
  }
  return command;
}

wire::Selector to_message(const ProcessSelector& selector) {
  wire::Selector message;
  if (const auto* by = std::get_if<ById>(&selector)) message.set_id(by->id);
  if (const auto* by = std::get_if<ByPid>(&selector)) message.set_pid(by->pid);
  if (const auto* by = std::get_if<ByTag>(&selector)) message.set_tag(by->tag);
  return message;
}

wire::TerminalSize to_message(TerminalSize size) {
  wire::TerminalSize message;
  message.set_columns(size.columns);
  message.set_rows(size.rows);
  return message;
}

wire::Location to_message(const Location& location) {
  wire::Location message;
  message.set_path(location.path);
  message.set_user(location.user);
  message.set_privileged(location.privileged);
  return message;
}

void add_pairs(const std::map<std::string, std::string>& pairs, Pairs& to) {
  for (const auto& [name, value] : pairs) {
    wire::Pair& pair = *to.Add();
    pair.set_name(name);
    pair.set_value(value);
  }
}

Result<> read_done(const wire::Reply& reply) { return reply.has_done() ? Result<>{} : out_of_turn(); }

Result<Usage> read_usage(const wire::Reply& reply) {
  if (!reply.has_usage()) return out_of_turn();
  const wire::Usage& usage = reply.usage();
  if (std::max({usage.busy_ticks(), usage.idle_ticks(), usage.memory_total(), usage.disk_total()}) >=
          kPositionLimit ||
      std::max(usage.memory_used(), usage.memory_cached()) > usage.memory_total() ||
      usage.disk_used() > usage.disk_total()) {
    return nonsense("a usage that cannot be");
  }
  return Usage{usage.busy_ticks(),    usage.idle_ticks(), usage.memory_total(), usage.memory_used(),
               usage.memory_cached(), usage.disk_total(), usage.disk_used()};
}

Result<Hello> read_hello(const wire::Reply& reply) {
  if (reply.hello().version() == 0) return out_of_turn();
  TRY(std::string release, read_text(reply.hello().kernel_release(), wire::kMaxNameSize, "kernel release"));
  return Hello{.version = reply.hello().version(), .kernel_release = std::move(release)};
}

Result<ProcessInfo> read_process(const wire::Reply& reply) {
  return reply.has_process() ? read_process_info(reply.process()) : out_of_turn();
}

Result<Attached> read_attached(const wire::Reply& reply) {
  if (!reply.has_attached()) return out_of_turn();
  if (reply.attached().position() >= kPositionLimit) return nonsense("an impossible position");
  TRY(ProcessInfo process, read_process_info(reply.attached().process()));
  return Attached{.process = std::move(process), .position = reply.attached().position()};
}

Result<ProcessEvent> read_process_event(wire::Reply reply) {
  if (reply.has_exit()) return read_exit(reply.exit());
  if (reply.has_gap()) return Gap{.position = reply.gap().position()};
  if (!reply.has_output()) return out_of_turn();
  wire::Output& output = *reply.mutable_output();
  if (output.data().empty() || output.data().size() > wire::kMaxOutputSize) {
    return nonsense("output of an impossible size");
  }
  TRY(const Output::Source source, read_source(output.source()));
  return Output{.source = source,
                .seq = output.seq(),
                .position = output.position(),
                .data = std::move(*output.mutable_data())};
}

Result<FileInfo> read_file_info(const wire::Reply& reply) {
  return reply.has_file() ? read_file(reply.file()) : out_of_turn();
}

Result<Reading> read_reading(const wire::Reply& reply) {
  if (!reply.has_reading()) return out_of_turn();
  Reading reading;
  TRY(reading.file, read_file(reply.reading().file()));
  if (reply.reading().has_length()) reading.length = reply.reading().length();
  return reading;
}

Result<FileEvent> read_file_event(const wire::Reply& reply) {
  if (!reply.has_file_event()) return out_of_turn();
  FileEvent event;
  TRY(event.kind, read_event_kind(reply.file_event().kind()));
  TRY(event.name, read_text(reply.file_event().name(), wire::kMaxPathSize, "path"));
  return event;
}

}  // namespace airlock::agent
