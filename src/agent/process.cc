#include "agent/process.h"

#include "agent/connection.h"
#include "agent/messages.h"

namespace airlock::agent {
namespace {

// Moves `position` and `seq` on, unless the event skips or repeats output without saying so.
Result<ProcessEvent> follow(wire::Reply reply, uint64_t& position, uint64_t& seq) {
  TRY(ProcessEvent event, read_process_event(std::move(reply)));
  if (const auto* output = std::get_if<Output>(&event)) {
    if (output->position != position + output->data.size() || output->position >= kPositionLimit ||
        output->seq <= seq || output->seq >= kPositionLimit) {
      return nonsense("output that is out of order");
    }
    position = output->position;
    seq = output->seq;
  } else if (const auto* gap = std::get_if<Gap>(&event)) {
    if (gap->position <= position || gap->position >= kPositionLimit) return nonsense("an impossible gap");
    position = gap->position;
  }
  return event;
}

}  // namespace

ProcessStream::ProcessStream(std::unique_ptr<Connection> connection, uint32_t pid, uint64_t position)
    : connection_{std::move(connection)}, pid_{pid}, position_{position} {}
ProcessStream::ProcessStream(ProcessStream&&) noexcept = default;
ProcessStream& ProcessStream::operator=(ProcessStream&&) noexcept = default;
ProcessStream::~ProcessStream() = default;

Task<Result<ProcessEvent>> ProcessStream::next() {
  if (!connection_) co_return no_connection();
  Result<wire::Reply> reply = co_await connection_->receive_reply();
  Result<ProcessEvent> event = reply ? follow(*std::move(reply), position_, seq_) : Failure{reply.error()};
  if (!event || std::holds_alternative<Exit>(*event)) connection_.reset();
  co_return event;
}

}  // namespace airlock::agent
