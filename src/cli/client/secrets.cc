#include "cli/client/secrets.h"

#include <unistd.h>

#include "base/text.h"
#include "base/text_file.h"
#include "cli/console.h"
#include "cli/text_formats.h"
#include "model/egress/compile.h"

namespace airlock::cli {
namespace {

constexpr size_t kInputLimit = 64 * kKiB;

// Linux drops what is typed past this, and says nothing.
constexpr size_t kLongestTypedLine = 4095;

// Ctrl-C must not end the program while the terminal's echo is off.
Task<Result<std::string>> fail_when_interrupted(Interrupts& interrupts) {
  std::ignore = co_await interrupts.wait();
  co_return fail(Code::kInvalid, "interrupted; nothing was stored");
}

Task<Result<std::string>> ask_on_terminal(Clock& clock, std::string name) {
  Interrupts interrupts{co_await boost::asio::this_coro::executor, clock};
  const TerminalMode hidden{TerminalMode::Kind::kWithoutEcho};
  CO_TRY(co_await write_errors(fmt::format("Value of {} (not shown): ", name)));
  auto line = co_await first_of(read_input(kInputLimit), fail_when_interrupted(interrupts));
  ::tcflush(STDIN_FILENO, TCIFLUSH);  // The rest of a paste would go to the shell.
  CO_TRY(co_await write_errors("\n"));
  if (line && line->size() > kLongestTypedLine)
    co_return fail(Code::kTooLarge, "the value is too long for a terminal; pipe it in");
  co_return line;
}

Task<Result<int>> set_one(ApiClient& api, VerbOptions options) {
  const std::string& name = options.operands[0];
  CO_TRY(const std::string text, co_await (::isatty(STDIN_FILENO) == 1 ? ask_on_terminal(api.clock(), name)
                                                                       : read_all_input(kInputLimit)));
  CO_TRY(std::string value, secret_value_from(text, "the value on standard input"));
  CO_TRY(const json::value secret, co_await store_secret(api, name, std::move(value)));
  co_return co_await print(options.as_json ? format_json(secret)
                                           : printable(text_of(field(secret, "id"))) + '\n');
}

Task<Result<int>> show_all(ApiClient& api, VerbOptions options) {
  CO_TRY(const json::array secrets, co_await list_all(api, "/v1/secrets"));
  if (options.as_json) co_return co_await print(format_json(secrets));
  if (options.quiet) co_return co_await print(format_ids(secrets));
  std::vector<Row> rows{{"NAME", "VERSION", "UPDATED", "ID"}};
  for (const json::value& secret : secrets) {
    rows.push_back({text_of(field(secret, "name")), text_of(field(secret, "version")),
                    time_of(field(secret, "updated_at")), text_of(field(secret, "id"))});
  }
  co_return co_await print(format_table(std::move(rows)));
}

Task<Result<int>> remove_each(ApiClient& api, VerbOptions options) {
  int status = 0;
  for (const std::string& name : options.operands) {
    const auto deleted = co_await api.call("DELETE", secret_path(name));
    if (deleted) {
      std::ignore = co_await print(printable(name) + '\n');
    } else {
      complain(deleted.error().message);
      status = 1;
    }
  }
  co_return status;
}

}  // namespace

std::string secret_path(std::string_view name) { return "/v1/secrets/" + http::escape(name); }

Result<std::string> secret_value_from(std::string_view text, std::string_view source) {
  auto value = normalise_text(text);
  if (!value) return while_doing(source, std::move(value).error());
  value->erase(value->find_last_not_of('\n') + 1);
  TRY(egress::check_secret_value(*value, source));
  return value;
}

Task<Result<json::value>> store_secret(ApiClient& api, std::string name, std::string value) {
  json::object body;
  body["value"] = value;
  return api.call("PUT", secret_path(name), std::move(body));
}

Result<int> manage_secrets(const DataDirFlag& data_dir, const VerbOptions& options) {
  const Words& names = options.operands;
  Task<Result<int>> (*command)(ApiClient&, VerbOptions) = nullptr;
  if (options.verb == "set" && !names.empty()) command = set_one;
  if (options.verb == "ls" && names.empty()) command = show_all;
  if (options.verb == "rm" && !names.empty()) command = remove_each;
  if (command == nullptr) return fail(Code::kInvalid, "secret takes set NAME, ls or rm NAME...");
  if (command == set_one && (names.size() > 1 || names[0].contains('='))) {
    return fail(Code::kInvalid,
                "secret set reads the value from standard input, since others can see arguments");
  }
  for (const std::string& name : names) TRY(egress::check_secret_name(name, "a secret's name"));
  return with_api(data_dir, [&](ApiClient& api) { return command(api, options); });
}

}  // namespace airlock::cli
