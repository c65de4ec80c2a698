#include "vmm/qemu/qmp.h"

#include <array>
#include <boost/json/parse.hpp>

#include "base/text.h"

namespace airlock::vmm {
namespace {

std::string text_at(const boost::json::value& message, std::string_view pointer) {
  constexpr size_t kLongestText = 512;
  std::error_code missing;
  const auto* const value = message.find_pointer(pointer, missing);
  if (value == nullptr || !value->is_string()) return {};
  return printable(std::string_view{value->get_string()}.substr(0, kLongestText));
}

}  // namespace

Result<QmpMessage> QmpMessage::parse(std::string_view line) {
  std::error_code error;
  const boost::json::value message = boost::json::parse(line, error);
  if (error || !message.is_object())
    return fail(Code::kInternal, "QEMU sent something other than a JSON object");
  const auto& fields = message.get_object();
  if (fields.contains("return") || fields.contains("error")) {
    return QmpMessage{.kind = fields.contains("return") ? Kind::kReturn : Kind::kError,
                      .text = text_at(message, "/error/desc"),
                      .id = text_at(message, "/id")};
  }
  if (fields.contains("event")) return QmpMessage{.kind = Kind::kEvent, .text = text_at(message, "/event")};
  return QmpMessage{};
}

Task<Result<QmpMessage>> Qmp::read_message() {
  while (!unread_.contains('\n')) {
    if (unread_.size() > kLongestLine) co_return fail(Code::kInternal, "QEMU sent too long a line");
    std::array<char, 512> piece{};
    const size_t count = (co_await stream_->read_some(piece)).value_or(0);
    if (count == 0) co_return fail(Code::kUnavailable, "QEMU closed its monitor");
    since_command_ += count;
    if (since_command_ > kMostBetweenCommands) co_return fail(Code::kInternal, "QEMU floods its monitor");
    unread_.append(piece.data(), count);
  }
  const size_t end = unread_.find('\n');
  auto message = QmpMessage::parse(std::string_view{unread_}.substr(0, end));
  unread_.erase(0, end + 1);
  co_return message;
}

Task<Result<std::string>> Qmp::next_event() {
  using enum QmpMessage::Kind;
  while (!broken_) {
    auto message = co_await read_message();
    if (!message) {
      broken_ = message.error();
    } else if (message->kind == kEvent) {
      co_return std::move(message->text);
    } else if (message->kind == kOther || message->id != id_) {
      continue;
    } else if (unanswered_ == 0) {
      broken_ = fail(Code::kInternal, "QEMU answered what nobody asked").error();
    } else {
      --unanswered_;
      last_reply_ = message->kind == kReturn ? Result<>{} : fail(Code::kInternal, "QEMU: {}", message->text);
    }
    changed_.notify_all();
  }
  co_return Failure{*broken_};
}

Task<Result<>> Qmp::execute(std::string_view command, std::string arguments) {
  since_command_ = 0;
  ++unanswered_;
  const std::string line =
      fmt::format(R"({{"execute":"{}","arguments":{},"id":"{}"}})", command, arguments, id_);
  CO_TRY(co_await stream_->write(line));
  // Replies come in order, so this one's is the last, even after a call that was cancelled.
  while (unanswered_ > 0 && !broken_) co_await changed_.wait();
  co_return unanswered_ == 0 ? last_reply_ : Failure{*broken_};
}

}  // namespace airlock::vmm
