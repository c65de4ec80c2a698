#include "guest/peer.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "wire/refusal.h"

namespace airlock::guest {
namespace {

constexpr size_t kQueueSize = 32 * kKiB;

Failure hung_up() { return fail(Code::kUnavailable, "the host hung up"); }

}  // namespace

Answer done(const Result<>& outcome) {
  TRY(outcome);
  wire::Reply reply;
  reply.mutable_done();
  return reply;
}

Result<> Peer::queue(const wire::Reply& reply) {
  TRY(wire::append_frame(queued_, reply));
  return queued_.size() < kQueueSize ? Result<>{} : flush();
}

Result<> Peer::queue_answer(const Answer& answer) {
  if (answer) return queue(*answer);
  wire::Reply reply;
  *reply.mutable_refusal() = wire::to_refusal(answer.error());
  return queue(reply);
}

Result<> Peer::flush() { return send({}); }

Result<> Peer::send_data(std::string_view data) {
  const wire::FrameHeader header = wire::frame_header(wire::Frame::Kind::kData, data.size());
  queued_.append(header.data(), header.size());
  return send(data);
}

// Sends what is queued and then `data`, which is not copied.
Result<> Peer::send(std::string_view data) {
  while (!queued_.empty() || !data.empty()) {
    std::array parts{iovec{queued_.data(), queued_.size()},
                     iovec{const_cast<char*>(data.data()), data.size()}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const ssize_t sent = TEMP_FAILURE_RETRY(::sendmsg(socket_.get(), &message, MSG_NOSIGNAL));
    if (sent < 0) {
      hang_up();  // Half a frame may have gone, so nothing more can be said.
      return hung_up();
    }
    const size_t from_queue = std::min<size_t>(sent, queued_.size());
    queued_.erase(0, from_queue);
    data.remove_prefix(sent - from_queue);
  }
  return {};
}

Result<wire::Frame> Peer::receive() {
  TRY(flush());
  while (true) {
    TRY(const auto frame, decoder_.next());
    if (frame) return *frame;
    TRY(const size_t count, read_some(socket_, decoder_.space()));
    if (count == 0) return hung_up();
    decoder_.filled(count);
  }
}

Result<wire::Request> Peer::receive_request() {
  TRY(const wire::Frame frame, receive());
  return parse_request(frame);
}

Result<std::vector<pollfd>> Peer::wait(std::vector<pollfd> descriptors) {
  TRY(flush());
  descriptors.push_back({.fd = socket_.get(), .events = POLLRDHUP});
  if (TEMP_FAILURE_RETRY(::poll(descriptors.data(), descriptors.size(), -1)) < 0) return errno_error("wait");
  if (descriptors.back().revents != 0) return hung_up();
  descriptors.pop_back();
  return descriptors;
}

void Peer::hang_up() const { ::shutdown(socket_.get(), SHUT_RDWR); }

Result<wire::Request> parse_request(const wire::Frame& frame) {
  wire::Request request;
  if (frame.kind != wire::Frame::Kind::kMessage ||
      !request.ParseFromArray(frame.body.data(), static_cast<int>(frame.body.size()))) {
    return fail(Code::kInvalid, "the host sent a malformed request");
  }
  return request;
}

}  // namespace airlock::guest
