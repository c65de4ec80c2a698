// Any body is refused, or fits a route's schema and can then be read without fault.
#include <cstdint>
#include <cstdlib>

#include "api/native/requests.h"
#include "api/native/schemas.h"
#include "api/native/unsupported.h"
#include "model/page.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace api = airlock::api;
  namespace native = api::native;
  namespace schemas = native::schemas;
  static const api::Schema sandbox = schemas::create_sandbox();
  static const api::Schema fork = schemas::fork_sandbox();
  static const api::Schema update = schemas::update_sandbox();
  static const api::Schema command = schemas::create_command();
  static const api::Schema terminal = schemas::create_terminal();
  static const api::Schema watch = schemas::create_watch();
  static const api::Schema batch = schemas::write_files();

  const std::string_view text{reinterpret_cast<const char*>(data), size};
  if (!api::JsonDocument::parse(api::Json{text}.text())) std::abort();
  std::ignore = api::check_parameter(schemas::signal_number(), "signal", text);
  const auto position = airlock::parse_cursor("list", text);
  if (position && airlock::make_cursor("list", *position) != text) std::abort();

  const auto document = api::JsonDocument::parse(text);
  if (!document) return 0;
  const api::JsonView body = document->root();
  const auto validate_if_read = [](const auto& request) {
    if (request) std::ignore = validate(*request);
  };
  std::ignore = body.canonical();
  if (api::JsonDocument::find_repeated_key(body.json())) std::abort();
  std::ignore = api::JsonDocument::find_repeated_key(text);
  std::ignore = native::refuse_unsupported_fields(body);
  if (check(sandbox, body)) validate_if_read(native::read_sandbox_spec(body));
  if (check(fork, body)) validate_if_read(native::read_fork_spec(body));
  if (check(update, body)) validate_if_read(native::read_sandbox_change(body));
  if (check(command, body)) std::ignore = native::read_command_spec(body);
  if (check(terminal, body)) std::ignore = native::read_terminal_spec(body);
  if (check(watch, body)) std::ignore = validate(native::read_watch_spec(body));
  if (check(batch, body)) std::ignore = native::read_file_writes(body["entries"].items(), 64);
  return 0;
}
