#include "wire/refusal.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace airlock::wire {
namespace {

constexpr size_t kMaxMessageSize = 512;

struct Reason {
  Refusal::Reason on_wire;
  Code code;
};

constexpr std::array kReasons{
    Reason{Refusal::INVALID, Code::kInvalid},         Reason{Refusal::TOO_LARGE, Code::kTooLarge},
    Reason{Refusal::UNSUPPORTED, Code::kUnsupported}, Reason{Refusal::FORBIDDEN, Code::kForbidden},
    Reason{Refusal::NOT_FOUND, Code::kNotFound},      Reason{Refusal::ALREADY_EXISTS, Code::kAlreadyExists},
    Reason{Refusal::CONFLICT, Code::kConflict},       Reason{Refusal::NO_SPACE, Code::kNoSpace},
    Reason{Refusal::EXHAUSTED, Code::kExhausted},     Reason{Refusal::TIMEOUT, Code::kTimeout},
};

struct Cause {
  std::vector<Error::Detail> details() const { return {{"field", field}, {"reason", reason}}; }

  Refusal::Cause on_wire;
  const char* field;
  const char* reason;
};

constexpr std::array kCauses{
    Cause{Refusal::UNKNOWN_USER, "user", "unknown_user"},
    Cause{Refusal::BAD_DIRECTORY, "cwd", "bad_directory"},
    Cause{Refusal::PROGRAM_NOT_FOUND, "command", "program_not_found"},
    Cause{Refusal::PROGRAM_NOT_EXECUTABLE, "command", "program_not_executable"},
};

std::vector<Error::Detail> details_of(Refusal::Cause cause) {
  const auto* known = std::ranges::find(kCauses, cause, &Cause::on_wire);
  return known == kCauses.end() ? std::vector<Error::Detail>{} : known->details();
}

// The middle goes, since a long path there would otherwise push out the reason at the end.
std::string shorten(const std::string& message) {
  if (message.size() <= kMaxMessageSize) return message;
  return message.substr(0, kMaxMessageSize / 2) + "..." +
         message.substr(message.size() - kMaxMessageSize / 2);
}

}  // namespace

Failure failure_caused_by(Refusal::Cause cause, std::string message) {
  return Failure{Error{.code = Code::kInvalid, .message = std::move(message), .details = details_of(cause)}};
}

Refusal to_refusal(const Error& error) {
  Refusal refusal;
  refusal.set_message(shorten(error.message));
  const auto* reason = std::ranges::find(kReasons, error.code, &Reason::code);
  if (reason != kReasons.end()) refusal.set_reason(reason->on_wire);
  const auto* cause = std::ranges::find(kCauses, error.details, &Cause::details);
  if (cause != kCauses.end()) refusal.set_cause(cause->on_wire);
  return refusal;
}

Error to_error(const Refusal& refusal) {
  const auto* reason = std::ranges::find(kReasons, refusal.reason(), &Reason::on_wire);
  // What has no better name, such as an I/O error, is a matter of the guest's state.
  return {.code = reason == kReasons.end() ? Code::kConflict : reason->code,
          .message = refusal.message().empty() ? "the guest refused" : printable(shorten(refusal.message())),
          .details = details_of(refusal.cause())};
}

}  // namespace airlock::wire
