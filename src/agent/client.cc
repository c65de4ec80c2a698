#include "agent/client.h"

#include <algorithm>

#include "agent/connection.h"
#include "agent/messages.h"

namespace airlock::agent {
namespace {

using wire::Request;

constexpr size_t kMaxListSize = 8 * kMiB;

// Short strings take far more room here than on the wire, so they are counted too.
constexpr size_t kMaxListStrings = 500'000;

size_t strings_in(const wire::Reply& reply) {
  const wire::Command& command = reply.process().command();
  return command.argv_size() + 2 * (command.env_size() + reply.file().attributes_size());
}

template <typename T>
Task<Result<T>> call(Connection* connection, Request request, Result<T> (*read)(const wire::Reply&),
                     std::optional<Duration> limit = kStepLimit) {
  if (connection == nullptr) co_return no_connection();
  co_return co_await connection->call(std::move(request), read, limit);
}

template <typename T>
Task<Result<std::vector<T>>> call_for_list(Connection* connection, Request request,
                                           Result<T> (*read)(const wire::Reply&), size_t most) {
  if (connection == nullptr) co_return no_connection();
  std::vector<T> entries;
  size_t bytes = 0;
  size_t strings = 0;
  const auto listener = [&](const wire::Reply& reply, size_t size) -> Result<bool> {
    if (reply.has_done()) return true;
    bytes += size;
    strings += strings_in(reply);
    if (entries.size() == most || bytes > kMaxListSize || strings > kMaxListStrings) {
      return fail(Code::kTooLarge, "a listing may have {} entries, of {} MiB and {} strings in all", most,
                  kMaxListSize / kMiB, kMaxListStrings);
    }
    TRY(T entry, read(reply));
    entries.push_back(std::move(entry));
    return false;
  };
  CO_TRY(co_await connection->call(request, Connection::Listener{listener}, kStepLimit));
  co_return entries;
}

bool is_selected(const ProcessInfo& process, const wire::Selector& selector) {
  return (!selector.has_id() || process.spec.id == selector.id()) &&
         (!selector.has_pid() || process.pid == selector.pid());
}

Task<Result<ProcessStream>> open_process(std::unique_ptr<Connection>& connection, Request request,
                                         wire::Selector selector, uint64_t position) {
  CO_TRY(Attached attached, co_await call(connection.get(), std::move(request), read_attached));
  auto taken = std::move(connection);
  if (!is_selected(attached.process, selector)) co_return nonsense("another process than the one asked for");
  if (attached.position > position) co_return nonsense("a position past the one asked for");
  co_return ProcessStream{std::move(taken), attached.process.pid, attached.position};
}

}  // namespace

Client::Client(std::unique_ptr<Stream> stream, Clock& clock)
    : connection_{std::make_unique<Connection>(std::move(stream), clock)} {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

bool Client::usable() const { return connection_ && connection_->in_step(); }

Task<Result<Hello>> Client::hello() {
  Request request;
  request.mutable_hello();
  return call(connection_.get(), std::move(request), read_hello);
}

Task<Result<>> Client::resume(std::string entropy, std::string hostname, EgressRoot root) {
  Request request;
  request.mutable_resume()->set_entropy(std::move(entropy));
  request.mutable_resume()->set_hostname(std::move(hostname));
  if (!root.pem.empty()) {
    request.mutable_resume()->mutable_egress_root()->set_key_id(std::move(root.key_id));
    request.mutable_resume()->mutable_egress_root()->set_pem(std::move(root.pem));
  }
  return call(connection_.get(), std::move(request), read_done);
}

// A coroutine, so that the time is read only when it is about to be sent.
Task<Result<>> Client::set_clock() {
  if (!connection_) co_return no_connection();
  Request request;
  request.mutable_set_clock()->set_time(Duration{connection_->clock().now().time_since_epoch()}.count());
  co_return co_await call(connection_.get(), std::move(request), read_done);
}

Task<Result<>> Client::sync() {
  Request request;
  request.mutable_sync();
  return call(connection_.get(), std::move(request), read_done, kLongStepLimit);
}

Task<Result<Usage>> Client::usage() {
  Request request;
  request.mutable_usage();
  return call(connection_.get(), std::move(request), read_usage);
}

Task<Result<ProcessStream>> Client::start(ProcessSpec spec, uint64_t position, Attempt attempt) {
  Request request;
  *request.mutable_start()->mutable_command() = to_message(spec);
  request.mutable_start()->set_position(position);
  request.mutable_start()->set_retry(attempt == Attempt::kRetry);
  return open_process(connection_, std::move(request), to_message(ById{spec.id}), position);
}

Task<Result<ProcessStream>> Client::attach(ProcessSelector process, uint64_t position) {
  Request request;
  *request.mutable_attach()->mutable_process() = to_message(process);
  request.mutable_attach()->set_position(position);
  return open_process(connection_, std::move(request), to_message(process), position);
}

Task<Result<ProcessInfo>> Client::get_process(ProcessSelector process) {
  Request request;
  *request.mutable_get_process() = to_message(process);
  CO_TRY(ProcessInfo info, co_await call(connection_.get(), request, read_process));
  if (is_selected(info, request.get_process())) co_return info;
  connection_.reset();
  co_return nonsense("another process than the one asked for");
}

Task<Result<std::vector<ProcessInfo>>> Client::list_processes() {
  Request request;
  request.mutable_list_processes();
  return call_for_list(connection_.get(), std::move(request), read_process, wire::kMaxRunningProcesses);
}

Task<Result<>> Client::signal(ProcessSelector process, int number, SignalScope scope) {
  Request request;
  *request.mutable_signal()->mutable_process() = to_message(process);
  request.mutable_signal()->set_signal(number);
  request.mutable_signal()->set_tree(scope == SignalScope::kTree);
  return call(connection_.get(), std::move(request), read_done);
}

Task<Result<>> Client::write_input(ProcessSelector process, std::string data) {
  size_t sent = 0;
  do {
    Request request;
    *request.mutable_write_input()->mutable_process() = to_message(process);
    request.mutable_write_input()->set_data(data.substr(sent, wire::kPieceSize));
    CO_TRY(co_await call(connection_.get(), std::move(request), read_done, std::nullopt));
    sent += wire::kPieceSize;
  } while (sent < data.size());
  co_return Result<>{};
}

Task<Result<>> Client::close_input(ProcessSelector process) {
  Request request;
  *request.mutable_close_input() = to_message(process);
  return call(connection_.get(), std::move(request), read_done);
}

Task<Result<>> Client::resize(ProcessSelector process, TerminalSize size) {
  Request request;
  *request.mutable_resize()->mutable_process() = to_message(process);
  *request.mutable_resize()->mutable_size() = to_message(size);
  return call(connection_.get(), std::move(request), read_done);
}

Task<Result<FileInfo>> Client::stat(Location location) {
  Request request;
  *request.mutable_stat() = to_message(location);
  return call(connection_.get(), std::move(request), read_file_info);
}

Task<Result<std::vector<FileInfo>>> Client::list(Location location, uint32_t depth) {
  Request request;
  *request.mutable_list_files()->mutable_location() = to_message(location);
  request.mutable_list_files()->set_depth(depth);
  return call_for_list(connection_.get(), std::move(request), read_file_info, wire::kMaxListEntries);
}

Task<Result<FileInfo>> Client::make_directory(Location location, DirectoryOptions options) {
  Request request;
  *request.mutable_make_directory()->mutable_location() = to_message(location);
  request.mutable_make_directory()->set_parents(options.parents);
  request.mutable_make_directory()->set_may_exist(options.may_exist);
  return call(connection_.get(), std::move(request), read_file_info);
}

Task<Result<FileInfo>> Client::move(Location from, std::string to, bool parents) {
  Request request;
  *request.mutable_move()->mutable_location() = to_message(from);
  request.mutable_move()->set_destination(std::move(to));
  request.mutable_move()->set_parents(parents);
  return call(connection_.get(), std::move(request), read_file_info, kLongStepLimit);
}

Task<Result<>> Client::remove(Location location, bool recursive) {
  Request request;
  *request.mutable_remove()->mutable_location() = to_message(location);
  request.mutable_remove()->set_recursive(recursive);
  return call(connection_.get(), std::move(request), read_done, kLongStepLimit);
}

Task<Result<FileReader>> Client::read_file(Location location, ReadRange range) {
  Request request;
  *request.mutable_read_file()->mutable_location() = to_message(location);
  request.mutable_read_file()->set_offset(range.offset);
  if (range.length) request.mutable_read_file()->set_length(*range.length);
  CO_TRY(Reading reading, co_await call(connection_.get(), std::move(request), read_reading));
  auto taken = std::move(connection_);
  const uint64_t most = std::min<uint64_t>(range.length.value_or(INT64_MAX), INT64_MAX);
  if (reading.length.value_or(0) > most) co_return nonsense("more of a file than was asked for");
  co_return FileReader{std::move(taken), std::move(reading.file), reading.length, most};
}

Task<Result<FileWriter>> Client::write_file(Location location, WriteOptions options) {
  Request request;
  wire::WriteFile& write = *request.mutable_write_file();
  *write.mutable_location() = to_message(location);
  if (options.mode) write.set_mode(*options.mode);
  write.set_append(options.append);
  write.set_parents(options.parents);
  add_pairs(options.attributes, *write.mutable_attributes());
  CO_TRY(co_await call(connection_.get(), std::move(request), read_done));
  co_return FileWriter{std::move(connection_)};
}

Task<Result<FileWatch>> Client::watch(Location directory, bool recursive) {
  Request request;
  *request.mutable_watch()->mutable_location() = to_message(directory);
  request.mutable_watch()->set_recursive(recursive);
  CO_TRY(FileInfo info, co_await call(connection_.get(), std::move(request), read_file_info));
  co_return FileWatch{std::move(connection_), std::move(info)};
}

}  // namespace airlock::agent
