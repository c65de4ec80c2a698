#include "cli/client/builds.h"

#include <unistd.h>

#include <algorithm>

#include "api/replies.h"
#include "base/text.h"
#include "base/text_file.h"
#include "http/events.h"

namespace airlock::cli {
namespace {

constexpr size_t kEventLimit = 256 * kKiB;
constexpr size_t kPasswordLimit = 64 * kKiB;  // Some registries' are whole key files.

Task<Result<>> show_progress(json::value line) { return write_errors(format_build_line(line)); }

Task<Result<json::value>> fail_when_interrupted(Interrupts& interrupts) {
  std::ignore = co_await interrupts.wait();
  co_return fail(Code::kUnavailable, "interrupted");
}

}  // namespace

std::string build_path(std::string_view id) { return "/v1/builds/" + http::escape(id); }

std::string format_build_line(const json::value& line) {
  const std::string step = text_of(field(line, "step"));
  const std::string level = text_of(field(line, "level"));
  std::string text = text_of(field(line, "text"));
  std::ranges::replace(text, '\t', ' ');
  // What a step prints is set off, so that it cannot pass for the server's words.
  const std::string mark = level == "output" ? "| " : level == "info" ? "" : level + ": ";
  return printable(fmt::format("{}{}{}", step.empty() ? "" : fmt::format("[{}] ", step), mark, text)) + '\n';
}

// The message of a failure begins with its step.
std::string describe_end(const json::value& build) {
  const std::string state = text_of(field(build, "state"));
  const std::string step = text_of(field(field(build, "error"), "step"));
  if (state == "failed") return "the build failed: " + text_of(field(field(build, "error"), "message"));
  if (state != "cancelled") return "the build had already ended as " + state;
  if (step.empty()) return "the build was cancelled";
  return fmt::format("the build was cancelled at {}{}", step.contains(' ') ? "" : "step ", step);
}

Task<Result<json::value>> follow_build(ApiClient& api, std::string id, LineSink show) {
  CO_TRY(http::Client stream,
         co_await api.open("GET", build_path(id) + "/logs", nullptr, "text/event-stream"));
  for (http::EventParser parser{kEventLimit};;) {
    const auto piece = co_await stream.read_piece();
    if (!piece || piece->empty())
      co_return fail(Code::kUnavailable, "lost the connection to the server; see: airlock template logs {}",
                     id);
    CO_TRY(const std::vector<http::Event> events, parser.feed(*piece));
    for (const http::Event& event : events) {
      CO_TRY(json::value data, parse_json(event.data));
      if (event.name == "end") co_return data;
      if (event.name == "error") co_return fail(Code::kUnavailable, "{}", text_of(field(data, "message")));
      if (event.name == "line") CO_TRY(co_await show(std::move(data)));
    }
  }
}

Task<Result<json::value>> finish_build(ApiClient& api, std::string id) {
  CO_TRY(json::value build, co_await follow_build(api, std::move(id), show_progress));
  if (field(build, "state") == "ready") co_return build;
  co_return fail(Code::kConflict, "{}", describe_end(build));
}

Task<Result<>> ensure_built(ApiClient& api, json::value request, std::string notice) {
  CO_TRY(const json::value build, co_await api.call("POST", "/v1/builds", std::move(request)));
  if (field(build, "state") == "ready") co_return Result<>{};
  complain(notice);
  CO_TRY(co_await finish_build(api, text_of(field(build, "id"))));
  co_return Result<>{};
}

Task<Result<json::value>> post_once_built(ApiClient& api, std::string target, json::value body,
                                          Interrupts* interrupts) {
  const auto reply = co_await api.call("POST", target, body);
  if (reply || api::detail_of(reply.error(), "reason") != "template_building") co_return reply;
  complain("the template is being built, for its first use");
  auto building = finish_build(api, std::string{api::detail_of(reply.error(), "build")});
  CO_TRY(co_await (interrupts != nullptr ? first_of(std::move(building), fail_when_interrupted(*interrupts))
                                         : std::move(building)));
  co_return co_await api.call("POST", std::move(target), std::move(body));
}

Result<std::optional<RegistryLogin>> read_login(const LoginOptions& options) {
  if (options.user.has_value() != options.password_on_input)
    return fail(Code::kInvalid, "--registry-user and --registry-password-stdin go together");
  if (!options.user) return std::nullopt;
  if (::isatty(STDIN_FILENO) == 1)
    return fail(Code::kInvalid, "--registry-password-stdin: pipe the password in; a terminal would show it");
  TRY(const std::string input, Loop{}.run(read_all_input(kPasswordLimit)));
  auto password = normalise_text(input);
  if (!password) return while_doing("--registry-password-stdin", std::move(password).error());
  password->erase(password->find_last_not_of('\n') + 1);
  if (password->empty()) return fail(Code::kInvalid, "--registry-password-stdin: standard input is empty");
  return RegistryLogin{.username = *options.user, .password = *std::move(password)};
}

}  // namespace airlock::cli
