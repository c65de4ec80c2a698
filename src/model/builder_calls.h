// What the host and airlock-builder agree on. The two are built together, so none of it has versions.
//
// A call is one run of the program. A failure is an exit status of kFirstFailure plus its Code, with the
// words on standard error. There it also sends a line end now and then, as a sign of life.
//
//   arguments                                        standard input   standard output
//   find-login IMAGE                                                  a URL, or nothing
//   resolve IMAGE HAS_LOGIN                                           an image
//   add-layer IMAGE HAS_LOGIN DIGEST SIZE
//   add-archive                                      an archive       RunDefaults
//   adopt-image
//   copy-in TO USER OWNER MODE UNPACKS SOURCE...     an archive
//   copy-out SOURCE...                                                an archive
//   export-changes                                                    an archive
//   import-changes                                   an archive
//   add-account NAME
//   make-directory PATH USER                                          its path
//   seal                                             RunDefaults
//
// A flag or a mode that is not set is empty, and numbers are decimal. An image is its digest, and a line
// "DIGEST SIZE" for each layer, with line ends between them; then a NUL, and its RunDefaults.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/units.h"

namespace airlock::builder_calls {

// In memory, and where no step of a build would think of cleaning up.
inline constexpr const char* kProgram = "/dev/.airlock-builder";

inline constexpr int kFirstFailure = 64;

inline constexpr size_t kMostLayers = 256;
inline constexpr uint64_t kLargestArchive = 64 * kGiB;  // A layer is one. Both packed and unpacked.

}  // namespace airlock::builder_calls
