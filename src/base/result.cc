#include "base/result.h"

#include <system_error>

namespace airlock {
namespace {

Code code_for(int number) {
  switch (number) {
    case ENOENT:
    case ESRCH:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kForbidden;
    case ENOSPC:
    case EDQUOT:
      return Code::kNoSpace;
    case EISDIR:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case ENOEXEC:
    case E2BIG:
      return Code::kInvalid;
    case ENOTEMPTY:
    case EBUSY:
    case ETXTBSY:
      return Code::kConflict;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
      return Code::kExhausted;
    case EPIPE:
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTUNREACH:
    case ENETUNREACH:
      return Code::kUnavailable;
    case ETIMEDOUT:
      return Code::kTimeout;
    default:
      return Code::kInternal;
  }
}

}  // namespace

Failure invalid_field(std::string_view field, std::string_view problem) {
  return Failure{Error{.code = Code::kInvalid,
                       .message = fmt::format("{} {}", field, problem),
                       .details = {{.key = "field", .value = std::string{field}}}}};
}

Failure system_failure(int number, std::string_view doing) {
  return fail(code_for(number), "{}: {}", doing, std::generic_category().message(number));
}

Failure while_doing(std::string_view doing, Error error) {
  error.message = fmt::format("{}: {}", doing, error.message);
  return Failure{std::move(error)};
}

}  // namespace airlock
