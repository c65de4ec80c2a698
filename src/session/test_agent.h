// An agent that speaks the real protocol over real sockets, about processes that a test plays.
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include <map>
#include <ranges>

#include "control/test_node.h"
#include "wire/frame.h"
#include "wire/guest.pb.h"

namespace airlock::session {

class FakeAgent {
 public:
  struct Process {
    wire::Process info;
    std::vector<wire::Reply> log;  // Its output, and then its exit.
    uint64_t position = 0;
  };

  // Answers for every sandbox of `node`, and hangs up on everyone when any of its VMs ends.
  FakeAgent(const Executor& executor, control::FakeNode& node) : executor_{executor}, connections_{executor} {
    node.on_dial = [this](SandboxId) { return accept(); };
    node.on_end = [this](SandboxId) { connections_.cancel(); };
  }

  Task<> hang_up() { return connections_.cancel_and_join(); }

  void print(const std::string& id, const std::string& data) {
    Process& process = processes.at(id);
    wire::Output& output = *process.log.emplace_back().mutable_output();
    output.set_seq(process.log.size());
    output.set_position(process.position += data.size());
    output.set_data(data);
    changed_.notify_all();
  }

  void exit(const std::string& id, uint32_t code) {
    processes.at(id).log.emplace_back().mutable_exit()->set_code(code);
    changed_.notify_all();
  }

  void touch(const std::string& name) {
    wire::FileEvent& event = *file_events_.emplace_back().mutable_file_event();
    event.set_kind(wire::FileEvent::CREATED);
    event.set_name(name);
    changed_.notify_all();
  }

  std::vector<wire::Request> received(wire::Request::CallCase call) const {
    std::vector<wire::Request> found = requests_;
    std::erase_if(found, [&](const wire::Request& request) { return request.call_case() != call; });
    return found;
  }

  std::map<std::string, Process> processes;
  wire::Usage usage;
  std::optional<wire::Refusal> start_refusal;
  control::Gate start_gate, attach_gate, input_gate, usage_gate;

 private:
  Result<std::unique_ptr<Stream>> accept() {
    TRY(auto ends, make_socket_pair(SOCK_STREAM));
    connections_.spawn(converse(make_stream(executor_, std::move(ends.first))));
    return make_stream(executor_, std::move(ends.second));
  }

  Task<> converse(std::unique_ptr<Stream> stream) {
    wire::FrameDecoder decoder;
    while (true) {
      if (const auto frame = decoder.next().value()) {
        wire::Request request;
        request.ParseFromString(std::string{frame->body});
        requests_.push_back(request);
        if (!co_await answer(*stream, request)) co_return;
      } else {
        const size_t count = (co_await stream->read_some(decoder.space())).value_or(0);
        if (count == 0) co_return;
        decoder.filled(count);
      }
    }
  }

  Task<Result<>> answer(Stream& stream, wire::Request request) {
    wire::Reply reply;
    reply.mutable_done();
    if (request.has_start()) co_return co_await start(stream, request.start().command());
    if (request.has_attach()) {
      co_await attach_gate.pass();
      co_return co_await follow(stream, request.attach().process().id(), request.attach().position());
    }
    if (request.has_hello()) reply.mutable_hello()->set_version(1);
    if (request.has_write_input()) co_await input_gate.pass();
    if (request.has_usage()) {
      co_await usage_gate.pass();
      *reply.mutable_usage() = usage;
    }
    if (request.has_get_process()) *reply.mutable_process() = processes.at(request.get_process().id()).info;
    if (request.has_list_processes()) {
      for (const auto& [id, process] : std::views::reverse(processes)) {
        *reply.mutable_process() = process.info;
        CO_TRY(co_await send(stream, reply));
      }
      reply.mutable_done();
    }
    if (request.has_watch()) {
      reply.mutable_file()->set_path(request.watch().location().path());
      reply.mutable_file()->set_mode(S_IFDIR);
      CO_TRY(co_await send(stream, reply));
      co_return co_await play(stream, file_events_, file_events_.size());
    }
    co_return co_await send(stream, reply);
  }

  Task<Result<>> start(Stream& stream, wire::Command command) {
    co_await start_gate.pass();
    if (start_refusal) {
      wire::Reply reply;
      *reply.mutable_refusal() = *start_refusal;
      co_return co_await send(stream, reply);
    }
    wire::Process& info = processes[command.id()].info;
    *info.mutable_command() = command;
    info.mutable_command()->set_cwd("/home/user");
    info.set_pid(42);
    co_return co_await follow(stream, command.id(), 0);
  }

  Task<Result<>> follow(Stream& stream, std::string id, uint64_t position) {
    wire::Reply reply;
    if (!processes.contains(id)) {
      reply.mutable_refusal()->set_reason(wire::Refusal::NOT_FOUND);
      co_return co_await send(stream, reply);
    }
    const Process& process = processes.at(id);
    position = std::min(position, process.position);
    *reply.mutable_attached()->mutable_process() = process.info;
    reply.mutable_attached()->set_position(position);
    CO_TRY(co_await send(stream, reply));
    const auto seen = std::ranges::count_if(process.log, [&](const wire::Reply& entry) {
      return entry.has_output() && entry.output().position() <= position;
    });
    co_return co_await play(stream, process.log, seen);
  }

  Task<Result<>> play(Stream& stream, const std::vector<wire::Reply>& log, size_t next) {
    while (true) {
      while (next == log.size()) co_await changed_.wait();
      CO_TRY(co_await send(stream, log[next++]));
    }
  }

  static Task<Result<>> send(Stream& stream, wire::Reply reply) {
    std::string bytes;
    CO_TRY(wire::append_frame(bytes, reply));
    co_return co_await stream.write(bytes);
  }

  Executor executor_;
  std::vector<wire::Request> requests_;
  std::vector<wire::Reply> file_events_;
  Notifier changed_;
  TaskGroup connections_;
};

}  // namespace airlock::session
