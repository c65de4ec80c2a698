// Errors are values. Each says what was being tried, in words fit for the person who will read it.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <expected>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace airlock {

// What a caller can do about an error. Each API maps these onto its own statuses.
enum class Code {
  kInvalid,          // The request is wrong, and will stay wrong.
  kTooLarge,         // The request is past a stated size limit.
  kUnsupported,      // Understood, but not something that Airlock does.
  kUnauthenticated,  // No valid credential.
  kForbidden,        // Not allowed.
  kNotFound,
  kAlreadyExists,
  kConflict,     // The target is in the wrong state for this.
  kKeyReused,    // An idempotency key came back with a different request.
  kNoSpace,      // A disk is full.
  kExhausted,    // Too many at once; worth retrying.
  kNoCapacity,   // The machine has no room for another sandbox; worth retrying.
  kUnavailable,  // A peer is gone or talks nonsense; worth retrying.
  kTimeout,
  kInternal,
};

struct Error {
  struct Detail {
    std::string key;
    std::string value;
    bool operator==(const Detail&) const = default;
  };

  Code code = Code::kInternal;
  std::string message;
  std::vector<Detail> details;  // For programs: `field` names the input at fault.
};

template <typename T = void>
using Result = std::expected<T, Error>;
using Failure = std::unexpected<Error>;

template <typename... Args>
Failure fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return Failure{Error{.code = code, .message = fmt::format(format, std::forward<Args>(args)...)}};
}

// "<field> <what is wrong with it>", with the field among the details.
Failure invalid_field(std::string_view field, std::string_view problem);

// "<doing>: <strerror>", with the code that fits `number`.
Failure system_failure(int number, std::string_view doing);

template <typename... Args>
Failure errno_error(fmt::format_string<Args...> doing, Args&&... args) {
  const int number = errno;
  return system_failure(number, fmt::format(doing, std::forward<Args>(args)...));
}

// The same error, as "<doing>: <message>".
Failure while_doing(std::string_view doing, Error error);

}  // namespace airlock

// TRY(expression) returns the error if there is one. TRY(auto name, expression) also keeps the value.
// CO_TRY is the same inside a coroutine.
#define TRY(...) AIRLOCK_TRY_FORM(__VA_ARGS__, AIRLOCK_TRY_KEEP, AIRLOCK_TRY_DROP, )(return, __VA_ARGS__)
#define CO_TRY(...) \
  AIRLOCK_TRY_FORM(__VA_ARGS__, AIRLOCK_TRY_KEEP, AIRLOCK_TRY_DROP, )(co_return, __VA_ARGS__)

#define AIRLOCK_TRY_FORM(first, second, form, ...) form
#define AIRLOCK_PASTE(a, b) AIRLOCK_PASTE_NOW(a, b)
#define AIRLOCK_PASTE_NOW(a, b) a##b
#define AIRLOCK_TRY_DROP(leave, expression)                                                    \
  do {                                                                                         \
    if (auto tried = (expression); !tried) leave ::airlock::Failure{std::move(tried).error()}; \
  } while (false)
#define AIRLOCK_TRY_KEEP(leave, target, expression) \
  AIRLOCK_TRY_KEEP_AS(AIRLOCK_PASTE(tried_, __COUNTER__), leave, target, expression)
#define AIRLOCK_TRY_KEEP_AS(tried, leave, target, expression)     \
  auto tried = (expression);                                      \
  if (!tried) leave ::airlock::Failure{std::move(tried).error()}; \
  target = *std::move(tried)
