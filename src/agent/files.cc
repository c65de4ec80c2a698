#include "agent/files.h"

#include "agent/connection.h"
#include "agent/messages.h"
#include "base/defer.h"

namespace airlock::agent {
namespace {

// How much may be sent before the writer asks whether it was stored.
constexpr uint64_t kCheckInterval = 16 * kMiB;

}  // namespace

FileReader::FileReader(std::unique_ptr<Connection> connection, FileInfo info, std::optional<uint64_t> length,
                       uint64_t most)
    : connection_{std::move(connection)},
      info_{std::move(info)},
      length_{length},
      left_{length.value_or(most)} {}
FileReader::FileReader(FileReader&&) noexcept = default;
FileReader& FileReader::operator=(FileReader&&) noexcept = default;
FileReader::~FileReader() = default;

Task<Result<std::string_view>> FileReader::read() {
  if (!connection_) co_return no_connection();
  Defer end{[this] { connection_.reset(); }};
  CO_TRY(const wire::Frame frame,
         co_await with_deadline(connection_->clock(), kStepLimit, "read from the sandbox's agent",
                                connection_->receive()));
  if (frame.kind == wire::Frame::Kind::kMessage) {
    CO_TRY(const wire::Reply reply, connection_->parse_reply(frame));
    CO_TRY(read_done(reply));
    if (length_ && left_ > 0) co_return nonsense("less of a file than it announced");
    co_return std::string_view{};
  }
  if (frame.body.size() > left_) co_return nonsense("more of a file than was asked for");
  left_ -= frame.body.size();
  end.dismiss();
  co_return frame.body;
}

FileWriter::FileWriter(std::unique_ptr<Connection> connection) : connection_{std::move(connection)} {}
FileWriter::FileWriter(FileWriter&&) noexcept = default;
FileWriter& FileWriter::operator=(FileWriter&&) noexcept = default;
FileWriter::~FileWriter() = default;

Task<Result<>> FileWriter::write(std::string_view data) {
  if (!connection_) co_return no_connection();
  Defer abandon{[this] { connection_.reset(); }};  // So that a file with a part missing cannot be committed.
  while (!data.empty()) {
    const std::string_view piece = data.substr(0, wire::kPieceSize);
    CO_TRY(co_await connection_->send_data(piece, kStepLimit));
    data.remove_prefix(piece.size());
    unchecked_ += piece.size();
    if (unchecked_ < kCheckInterval) continue;
    wire::Request check;
    check.mutable_check_write();
    CO_TRY(co_await connection_->call(std::move(check), read_done, kStepLimit));
    unchecked_ = 0;
  }
  abandon.dismiss();
  co_return Result<>{};
}

Task<Result<FileInfo>> FileWriter::commit() {
  const auto connection = std::move(connection_);
  if (!connection) co_return no_connection();
  wire::Request request;
  request.mutable_commit_write();
  co_return co_await connection->call(std::move(request), read_file_info, kLongStepLimit);
}

FileWatch::FileWatch(std::unique_ptr<Connection> connection, FileInfo directory)
    : connection_{std::move(connection)}, directory_{std::move(directory)} {}
FileWatch::FileWatch(FileWatch&&) noexcept = default;
FileWatch& FileWatch::operator=(FileWatch&&) noexcept = default;
FileWatch::~FileWatch() = default;

Task<Result<FileEvent>> FileWatch::next() {
  if (!connection_) co_return no_connection();
  const Result<wire::Reply> reply = co_await connection_->receive_reply();
  Result<FileEvent> event = reply ? read_file_event(*reply) : Failure{reply.error()};
  if (!event) connection_.reset();
  co_return event;
}

}  // namespace airlock::agent
