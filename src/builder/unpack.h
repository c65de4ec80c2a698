// Applies an archive to a tree. The archive is hostile: nothing outside the tree is changed or read.
#pragma once

#include "builder/input.h"
#include "builder/tree.h"
#include "model/builder_calls.h"

namespace airlock::builder {

// In both, a 0:0 device deletes, and an overlay's attributes are dropped: the tree will be under one.
enum class Dialect {
  kPlain,
  kLayer,  // With OCI's whiteouts.
};

struct UnpackLimits {
  size_t entries = 1'000'000;
  uint64_t bytes = builder_calls::kLargestArchive;  // Once it is decompressed.
};

// `input` may be compressed. It is read to its end, unless this fails, which leaves the tree half changed.
Result<> unpack(const Input& input, const Tree& tree, Dialect dialect, const UnpackLimits& limits = {});

// The same for a layer, whose `input` fails at its end if it is corrupt. That is then the error, rather than
// whatever the damage led to. Any error names `digest`.
Result<> unpack_layer(const Input& input, const Tree& tree, std::string_view digest);

}  // namespace airlock::builder
