#include "guest/process_calls.h"

#include <sys/eventfd.h>
#include <unistd.h>

namespace airlock::guest {
namespace {

Result<Reader> make_reader(uint64_t position) {
  Fd wake{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  if (!wake) return errno_error("make an eventfd");
  return Reader{.position = position, .wake = std::move(wake)};
}

// Gives those of `outputs` that are ready, which are none if it was `wake` that ended the wait.
Result<std::vector<SharedFd>> wait_for_news(Peer& peer, const Fd& wake,
                                            const std::vector<SharedFd>& outputs) {
  std::vector<pollfd> descriptors;
  descriptors.reserve(outputs.size() + 2);
  for (const SharedFd& output : outputs) descriptors.push_back({.fd = output->get(), .events = POLLIN});
  descriptors.push_back({.fd = wake.get(), .events = POLLIN});
  TRY(descriptors, peer.wait(std::move(descriptors)));

  if (eventfd_t count = 0; descriptors.back().revents != 0) ::eventfd_read(wake.get(), &count);
  std::vector<SharedFd> ready;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (descriptors[i].revents != 0) ready.push_back(outputs[i]);
  }
  return ready;
}

Answer follow(Peer& peer, Supervisor::Attachment& attachment) {
  wire::Reply first;
  *first.mutable_attached() = attachment.describe();
  TRY(peer.queue(first));
  std::vector<SharedFd> ready;
  while (true) {
    auto [reply, outputs] = attachment.next(std::exchange(ready, {}));
    if (!reply) {
      TRY(ready, wait_for_news(peer, attachment.wake(), outputs));
    } else if (reply->has_exit()) {
      return *std::move(reply);
    } else {
      TRY(peer.queue(*reply));
    }
  }
}

}  // namespace

Answer start_process(Supervisor& supervisor, Peer& peer, const wire::StartProcess& request) {
  TRY(Reader reader, make_reader(request.position()));
  Supervisor::Attachment attachment{supervisor, std::move(reader)};
  TRY(supervisor.start(request, attachment));
  return follow(peer, attachment);
}

Answer attach_process(Supervisor& supervisor, Peer& peer, const wire::AttachProcess& request) {
  TRY(Reader reader, make_reader(request.position()));
  Supervisor::Attachment attachment{supervisor, std::move(reader)};
  TRY(supervisor.attach(request.process(), attachment));
  return follow(peer, attachment);
}

Answer get_process(Supervisor& supervisor, const wire::Selector& selector) {
  wire::Reply reply;
  TRY(*reply.mutable_process(), supervisor.describe(selector));
  return reply;
}

// One at a time, so that no copy of every command is ever held.
Answer list_processes(Supervisor& supervisor, Peer& peer) {
  for (const std::string& id : supervisor.running_ids()) {
    wire::Selector selector;
    selector.set_id(id);
    const Answer reply = get_process(supervisor, selector);
    if (reply && !reply->process().has_exit()) TRY(peer.queue(*reply));
  }
  return done();
}

Answer write_input(Supervisor& supervisor, Peer& peer, const wire::WriteInput& request) {
  TRY(const SharedFd input, supervisor.input(request.process()));
  std::string_view data = request.data();
  while (!data.empty()) {
    if (const ssize_t count = ::write(input->get(), data.data(), data.size()); count >= 0) {
      data.remove_prefix(count);
      continue;
    }
    if (errno != EAGAIN) break;
    TRY(const auto events, peer.wait({{.fd = input->get(), .events = POLLOUT}}));
    if (events.front().revents != POLLOUT) break;
  }
  if (!data.empty()) return fail(Code::kConflict, "the process has closed its input");
  return done();
}

}  // namespace airlock::guest
