// A TCP connection, in the shape of a process: its output, its input, and the end of each.
#include <algorithm>

#include "session/attachments.h"

namespace airlock::session {
namespace {

constexpr size_t kSmallestPiece = 4 * kKiB;
constexpr size_t kLargestPiece = 64 * kKiB;

class ToPort final : public Attachment {
 public:
  explicit ToPort(Visit visit) : visit_{std::move(visit)}, stream_{visit_.take_stream()} {}

  uint64_t generation() const override { return visit_.generation(); }

  Task<Result<Event>> next() override {
    if (!arrived_) CO_TRY(co_await guard(output_ended_ ? wait_for_end_of_input() : receive()));
    co_return *std::exchange(arrived_, std::nullopt);
  }

  Task<Result<>> write_input(std::string data) override {
    co_return co_await send(stream_->write(data), /*is_last=*/false);
  }

  Task<Result<>> close_input() override {
    co_return input_ended_ ? Result<>{} : co_await send(stream_->finish(), /*is_last=*/true);
  }

  Task<Result<>> resize(PtySize) override { co_return no_process(); }
  Task<Result<>> signal(int64_t) override { co_return no_process(); }

 private:
  static Failure no_process() { return fail(Code::kUnsupported, "a port session has no process"); }

  Task<Result<>> guard(Task<Result<>> call) {
    CO_TRY(visit_.check());
    co_return co_await first_of(std::move(call), visit_.until_cut());
  }

  // What these two get just as their caller is cancelled stays for the next call.
  Task<Result<>> receive() {
    std::string data(piece_size_, '\0');
    CO_TRY(const size_t count, co_await stream_->read_some(data));
    piece_size_ = std::clamp(2 * count, kSmallestPiece, kLargestPiece);
    data.resize(count);
    output_ended_ = count == 0;
    if (output_ended_) {
      arrived_ = OutputEnded{};
    } else {
      arrived_ = agent::Output{.seq = ++seq_, .position = position_ += count, .data = std::move(data)};
    }
    co_return Result<>{};
  }

  Task<Result<>> wait_for_end_of_input() {
    while (!input_ended_) co_await input_changed_.wait();
    arrived_ = Disconnected{};
    co_return Result<>{};
  }

  // Like a process that has closed its input, a service that takes no more may still have output to give.
  Task<Result<>> send(Task<Result<>> transfer, bool is_last) {
    const auto turn = co_await senders_.lock();
    const bool sent = !input_ended_ && co_await guard(std::move(transfer));
    input_ended_ = is_last || !sent;
    input_changed_.notify_all();
    co_return sent ? Result<>{} : fail(Code::kConflict, "the connection takes no more input");
  }

  Visit visit_;
  std::unique_ptr<Duplex> stream_;
  std::optional<Event> arrived_;
  size_t piece_size_ = kSmallestPiece;
  uint64_t seq_ = 0;
  uint64_t position_ = 0;
  bool output_ended_ = false;
  bool input_ended_ = false;
  Mutex senders_;
  Notifier input_changed_;
};

}  // namespace

std::unique_ptr<Attachment> attach_to_port(Visit visit) { return std::make_unique<ToPort>(std::move(visit)); }

}  // namespace airlock::session
