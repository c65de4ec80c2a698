#include "builder/retries.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::builder {
namespace {

bool is_busy(int status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

class Download {
 public:
  Download(Input body, std::function<Result<Reply>(std::string)> ask_again)
      : body_{std::move(body)}, ask_again_{std::move(ask_again)} {}

  Result<std::string_view> operator()() {
    while (true) {
      const auto piece = body_();
      if (!piece && resume()) continue;
      if (!piece || piece->empty()) return piece;
      const size_t known = std::min<uint64_t>(given_ - position_, piece->size());
      position_ += piece->size();
      if (known == piece->size()) continue;
      given_ = position_;
      return piece->substr(known);
    }
  }

 private:
  // A server may ignore the range, and begin again.
  bool resume() {
    if (given_ == last_break_ || resumptions_ == kMostResumptions) return false;
    last_break_ = given_;
    ++resumptions_;
    auto reply = ask_again_(fmt::format("Range: bytes={}-", given_));
    if (!reply) return false;
    const bool is_the_rest =
        reply->status == 206 && reply->header("content-range").starts_with(fmt::format("bytes {}-", given_));
    if (!is_the_rest && reply->status != 200) return false;
    position_ = is_the_rest ? given_ : 0;
    body_ = std::move(reply->body);
    return true;
  }

  Input body_;
  std::function<Result<Reply>(std::string)> ask_again_;
  uint64_t position_ = 0;  // Of `body_`, in the whole. Never past `given_`.
  uint64_t given_ = 0;
  uint64_t last_break_ = 0;
  int resumptions_ = 0;
};

}  // namespace

Transport with_repeats(Transport transport, std::function<void(std::chrono::seconds)> pause) {
  return [transport = std::move(transport), pause = std::move(pause)](
             const WebUrl& url, const std::vector<std::string>& headers) -> Result<Reply> {
    for (int repeats = 0;; ++repeats) {
      TRY(Reply reply, transport(url, headers));
      if (!is_busy(reply.status) || repeats == kMostRepeats) return reply;
      const std::string words = read_all(std::move(reply.body), kLargestSmallReply, "").value_or("");
      reply.body = input_from(words);
      const std::chrono::seconds wait{
          parse_number<uint32_t>(reply.header("retry-after")).value_or(1U << repeats)};
      if (words.starts_with(kNotReached) || wait > kLongestPause) return reply;
      pause(wait);
    }
  };
}

Input with_resumptions(Input body, std::function<Result<Reply>(std::string header)> ask_again) {
  return Download{std::move(body), std::move(ask_again)};
}

}  // namespace airlock::builder
