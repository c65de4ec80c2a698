// Seccomp filters that list what is allowed.
#pragma once

#include <seccomp.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::launcher {

// A call that matches no rule fails with ENOSYS.
class Filter {
 public:
  using Conditions = std::initializer_list<scmp_arg_cmp>;  // All must hold.

  static scmp_arg_cmp equal(unsigned argument, scmp_datum_t value) {
    return {.arg = argument, .op = SCMP_CMP_EQ, .datum_a = value};
  }
  static scmp_arg_cmp masked(unsigned argument, scmp_datum_t mask, scmp_datum_t value) {
    return {.arg = argument, .op = SCMP_CMP_MASKED_EQ, .datum_a = mask, .datum_b = value};
  }

  // `calls` are names, with a space between each two.
  Result<> allow(std::string_view calls, Conditions when = {}) { return add(SCMP_ACT_ALLOW, calls, when); }

  // They do not run, but fail with `error`, or return 0 if that is 0.
  Result<> answer(int error, std::string_view calls, Conditions when = {}) {
    return add(SCMP_ACT_ERRNO(error), calls, when);
  }

  // A BPF program.
  Result<std::string> compile() const;

 private:
  Result<> add(uint32_t action, std::string_view calls, Conditions when);

  std::unique_ptr<void, decltype(&seccomp_release)> rules_{seccomp_init(SCMP_ACT_ERRNO(ENOSYS)),
                                                           &seccomp_release};
};

// The process must have no_new_privs.
Result<> load_filter(std::string program);

}  // namespace airlock::launcher
