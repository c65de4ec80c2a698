#include "guest/server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "base/defer.h"
#include "guest/file_calls.h"
#include "guest/loopback.h"
#include "guest/machine.h"
#include "guest/process_calls.h"
#include "guest/usage.h"

namespace airlock::guest {
namespace {

using wire::Request;

constexpr size_t kMaxConnections = 512;

// Counted apart, so that the visitors of a public port cannot keep commands out.
constexpr size_t kMaxRelays = 512;

// Further connections are served only the calls that it takes to regain control of the guest.
constexpr size_t kEmergencyConnections = 32;

// Waiting in accept, so that a call seldom pays for a new thread.
constexpr size_t kIdleThreads = 4;

bool is_essential(const Request& request) {
  return request.has_hello() || request.has_resume() || request.has_set_clock() || request.has_sync() ||
         request.has_signal();
}

wire::Reply hello() {
  wire::Reply reply;
  reply.mutable_hello()->set_version(wire::kProtocolVersion);
  reply.mutable_hello()->set_kernel_release(kernel_release());
  return reply;
}

}  // namespace

void Server::start() {
  const std::lock_guard lock{mutex_};
  while (idle_threads_ < kIdleThreads) add_thread();
}

void Server::add_thread() {
  std::thread{&Server::accept_and_serve, this}.detach();
  ++idle_threads_;
}

void Server::accept_and_serve() {
  while (true) {
    Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (!socket) {
      std::this_thread::sleep_for(10ms);  // Out of descriptors or memory, and no event says when that ends.
      continue;
    }
    Peer peer{std::move(socket)};
    std::unique_lock lock{mutex_};
    peers_.insert(&peer);
    --idle_threads_;
    const size_t connections = peers_.size() - relays_;
    try {
      if (idle_threads_ == 0 && connections < kMaxConnections + kEmergencyConnections) add_thread();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the next caller waits for a thread.
    }
    lock.unlock();

    serve(peer, connections > kMaxConnections);

    lock.lock();
    peers_.erase(&peer);
    if (idle_threads_ >= kIdleThreads) return;
    ++idle_threads_;
  }
}

void Server::serve(Peer& peer, bool crowded) {
  while (const auto request = peer.receive_request()) {
    if (crowded && !is_essential(*request)) {
      std::ignore =
          peer.queue_answer(fail(Code::kExhausted, "the guest has {} connections", kMaxConnections));
      break;
    }
    if (request->has_connect_port()) {
      const Result<> relayed = relay_port(peer, request->connect_port().port());
      if (!relayed) std::ignore = peer.queue_answer(done(relayed));
      break;
    }
    if (!peer.queue_answer(answer(peer, *request))) break;
  }
  std::ignore = peer.flush();
}

Result<> Server::relay_port(Peer& peer, uint32_t port) {
  std::unique_lock lock{mutex_};
  if (relays_ >= kMaxRelays) return fail(Code::kExhausted, "the guest relays {} connections", kMaxRelays);
  ++relays_;
  lock.unlock();
  const Defer leave{[&] {
    lock.lock();
    --relays_;
  }};
  TRY(const Fd service, dial_loopback(port));
  TRY(peer.queue_answer(done()));
  TRY(peer.flush());
  relay(peer.socket(), service);
  return {};
}

Answer Server::answer(Peer& peer, const Request& request) {
  switch (request.call_case()) {
    case Request::kHello:
      return hello();
    case Request::kResume:
      return resume(peer, request.resume());
    case Request::kSetClock:
      return done(set_clock(request.set_clock().time()));
    case Request::kSync:
      ::sync();
      return done();
    case Request::kUsage:
      return report_usage();
    case Request::kStart:
      return start_process(supervisor_, peer, request.start());
    case Request::kAttach:
      return attach_process(supervisor_, peer, request.attach());
    case Request::kGetProcess:
      return get_process(supervisor_, request.get_process());
    case Request::kListProcesses:
      return list_processes(supervisor_, peer);
    case Request::kSignal:
      return done(supervisor_.signal(request.signal()));
    case Request::kWriteInput:
      return write_input(supervisor_, peer, request.write_input());
    case Request::kCloseInput:
      return done(supervisor_.close_input(request.close_input()));
    case Request::kResize:
      return done(supervisor_.resize(request.resize()));
    default:
      return answer_file_call(peer, request);
  }
}

Answer Server::resume(const Peer& caller, const wire::Resume& request) {
  TRY(reseed(request.entropy()));
  if (!request.hostname().empty()) {
    TRY(set_hostname(request.hostname()));
    supervisor_.forget_finished();
  }
  if (request.has_egress_root()) {
    // A sandbox whose disk is full must still wake.
    std::ignore = trust_.add(request.egress_root().key_id(), request.egress_root().pem());
  }
  // Their other ends belong to the VM that was captured, and a dead reader would stall its process.
  const std::lock_guard lock{mutex_};
  for (const Peer* peer : peers_) {
    if (peer != &caller) peer->hang_up();
  }
  return done();
}

}  // namespace airlock::guest
