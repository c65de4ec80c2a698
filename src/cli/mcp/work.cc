#include "cli/mcp/work.h"

#include "base/crypto.h"
#include "base/text.h"
#include "cli/client/egress_text.h"
#include "cli/client/sandboxes.h"
#include "cli/mcp/excerpt.h"
#include "cli/mcp/protocol.h"
#include "http/events.h"

namespace airlock::cli::mcp {
namespace {

constexpr size_t kOutputEnd = 12 * kKiB;
constexpr size_t kEventLimit = 4 * kMiB;
constexpr int64_t kLargestImage = 3 * kMiB;
constexpr size_t kListingBytes = 48 * kKiB;

// The guest keeps a command's time limit, and root there can break that. This much later the host does.
constexpr Duration kOverrun = 3min;

// The server bounds only each piece of a read, and a guest could send a byte at a time.
constexpr Duration kReadLimit = 2min;

// Models write for bash, which not every image has.
constexpr const char* kShell = R"(command -v bash >/dev/null && exec bash -c -- "$0"; exec sh -c -- "$0")";

class Running {
 public:
  Running(ApiClient& api, std::string_view sandbox_id) : api_{api}, sandbox_{sandbox_path(sandbox_id)} {}

  Task<Result<>> follow(ShellCommand command) {
    json::object body;
    body["command"] = json::array{"sh", "-c", kShell, command.text};
    body["timeout"] = fmt::format("{}s", command.limit.count());
    if (command.directory) body["cwd"] = *command.directory;
    CO_TRY(auto stream,
           co_await api_.open("POST", sandbox_ + "/commands", std::move(body), "text/event-stream"));
    for (http::EventParser parser{kEventLimit}; exit_.is_null();) {
      CO_TRY(const std::string_view piece, co_await stream.read_piece());
      if (piece.empty()) co_return fail(Code::kUnavailable, "the command's end is unknown");
      CO_TRY(const auto events, parser.feed(piece));
      for (const http::Event& event : events) CO_TRY(take(event));
    }
    co_return Result<>{};
  }

  // Not before the command has begun, or there would be nothing to kill yet.
  Task<Result<>> until_withdrawn(Withdrawal& withdrawal) {
    co_await withdrawal.wait();
    while (process_.empty()) co_await begun_.wait();
    co_return fail(Code::kUnavailable, "the call was cancelled");
  }

  Task<> kill() {
    if (process_.empty()) co_return;
    std::ignore = co_await api_.call("POST", fmt::format("{}/processes/{}:kill", sandbox_, process_));
  }

  json::object outcome() const {
    json::object data{
        {"exit_code", field(exit_, "exit_code")}, {"stdout", output_.text()}, {"stderr", errors_.text()}};
    if (field(exit_, "status") == "timed_out") data["timed_out"] = true;
    if (field(exit_, "output_truncated") == true) data["output_lost"] = true;
    return data;
  }

 private:
  Result<> take(const http::Event& event) {
    TRY(const json::value frame, parse_json(event.data));
    if (event.name == "stdout" || event.name == "stderr") {
      const std::string bytes = from_base64(text_of(field(frame, "data_base64"))).value_or("");
      (event.name == "stdout" ? output_ : errors_).append(bytes);
    }
    if (event.name == "process_started") {
      process_ = http::escape(text_of(field(frame, "process_id")));
      begun_.notify_all();
    }
    if (event.name == "process_exited") exit_ = frame;
    if (event.name == "error") return fail(Code::kUnavailable, "{}", text_of(field(frame, "message")));
    return {};
  }

  ApiClient& api_;
  std::string sandbox_;
  std::string process_;
  Notifier begun_;
  Excerpt output_{kOutputEnd};
  Excerpt errors_{kOutputEnd};
  json::value exit_;
};

// Without them a model takes a refusal for a broken network, and tries again and again.
Task<Result<Words>> new_refusals(ApiClient& api, Estate::Held sandbox) {
  const std::string path = sandbox_path(sandbox->id) + "/egress-log";
  json::array log;
  for (bool more = true; more;) {
    CO_TRY(const json::value page,
           co_await api.call("GET", fmt::format("{}?limit=1000&after={}", path, sandbox->egress_seen)));
    for (const json::value& line : items_of(field(page, "data"))) {
      sandbox->egress_seen = parse_number<int64_t>(text_of(field(line, "seq"))).value_or(0);
      log.push_back(line);
    }
    more = !field(page, "next_cursor").is_null() && log.size() < 2000;  // A guest can add lines for ever.
  }
  co_return summarise_refusals(log);
}

Task<Result<std::string>> read_range(ApiClient& api, std::string sandbox_id, std::string path, int64_t offset,
                                     int64_t length) {
  json::object body{{"path", path}, {"offset", offset}, {"length", length}};
  CO_TRY(auto reply, co_await api.open("POST", sandbox_path(sandbox_id) + "/files:read", std::move(body)));
  co_return co_await with_deadline(api.clock(), kReadLimit, "read the file", reply.read_body(length));
}

}  // namespace

void Withdrawal::set() {
  is_set_ = true;
  changed_.notify_all();
}

Task<> Withdrawal::wait() {
  while (!is_set_) co_await changed_.wait();
}

Task<Result<json::object>> run_command(ApiClient& api, Estate::Held sandbox, ShellCommand command,
                                       Withdrawal& withdrawal) {
  if (withdrawal.is_set()) co_return fail(Code::kUnavailable, "the call was cancelled");
  Running running{api, sandbox->id};
  const auto ended =
      co_await with_deadline(api.clock(), command.limit + kOverrun, "run the command",
                             first_of(running.follow(command), running.until_withdrawn(withdrawal)));
  if (!ended) {
    co_await running.kill();
    co_return Failure{ended.error()};
  }
  json::object data = running.outcome();
  const Words refusals = (co_await new_refusals(api, std::move(sandbox))).value_or(Words{});
  if (!refusals.empty()) {
    json::array& lines = data["network"].emplace_array();
    for (const std::string& line : refusals) lines.emplace_back(printable(line));
  }
  co_return data_result(std::move(data));
}

Task<Result<json::object>> read_guest_file(ApiClient& api, std::string sandbox_id, std::string path,
                                           int64_t offset) {
  CO_TRY(const std::string bytes, co_await read_range(api, sandbox_id, path, offset, kReadBytes + 1));
  if (const std::string_view type = offset == 0 ? image_type(bytes) : ""; !type.empty()) {
    CO_TRY(const std::string image, co_await read_range(api, sandbox_id, path, 0, kLargestImage + 1));
    if (std::ssize(image) <= kLargestImage) co_return image_result(image, type);
    co_return fail(Code::kTooLarge, "the image has more than {} bytes; make a smaller one", kLargestImage);
  }
  if (bytes.contains('\0'))
    co_return fail(Code::kInvalid, "this is neither UTF-8 text nor an image; look at it with a command");
  if (std::ssize(bytes) <= kReadBytes) co_return text_result({bytes});
  const std::string_view shown = whole_characters(std::string_view{bytes}.substr(0, kReadBytes));
  co_return text_result({shown, fmt::format("The file goes on at offset {}.", offset + std::ssize(shown))});
}

Task<Result<json::object>> write_guest_file(ApiClient& api, std::string sandbox_id, std::string path,
                                            std::string content) {
  json::object body{{"path", path}, {"data_base64", to_base64(content)}, {"parents", true}};
  CO_TRY(co_await api.call("POST", sandbox_path(sandbox_id) + "/files:write", std::move(body)));
  co_return text_result({fmt::format("Wrote {} bytes.", content.size())});
}

Task<Result<json::object>> list_guest_files(ApiClient& api, std::string sandbox_id, std::string path) {
  json::object body;
  body["path"] = path;
  CO_TRY(const json::value reply,
         co_await api.call("POST", sandbox_path(sandbox_id) + "/files:list", std::move(body)));
  const auto entries = items_of(field(reply, "entries"));
  json::array shown;
  size_t bytes = 0;
  for (const json::value& entry : entries) {
    json::object brief{{"name", field(entry, "name")},
                       {"type", field(entry, "file_type")},
                       {"size", field(entry, "size_bytes")}};
    bytes += text_of(brief).size();
    if (bytes > kListingBytes) break;
    shown.push_back(std::move(brief));
  }
  json::object data;
  if (shown.size() < entries.size()) data["left_out"] = entries.size() - shown.size();
  data["entries"] = std::move(shown);
  co_return data_result(std::move(data));
}

}  // namespace airlock::cli::mcp
