// Turns a kernel as distributions ship it into the form that both VMMs boot.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

namespace airlock::image {

inline constexpr size_t kMaxKernelBytes = kGiB;  // Room for debugging information.

struct Kernel {
  std::string elf;
  std::string release;  // As `uname -r` will print it.
};

// Takes a bzImage (vmlinuz) or an ELF (vmlinux), for x86-64 and with a PVH entry point.
Result<Kernel> unpack_kernel(std::string_view file);

}  // namespace airlock::image
