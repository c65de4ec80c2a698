// Carries what a sandbox has changed of its template to another guest of that template.
#pragma once

#include "builder/input.h"
#include "builder/tree.h"

namespace airlock::builder {

// `root` is the overlay, with /data, and `upper` is its upper directory. The archive owes nothing to how the
// layers below are stacked: a directory that was replaced or renamed is in it whole.
Result<> export_changes(const Tree& root, const Tree& upper, const Fd& output);

Result<> import_changes(const Tree& root, const Input& archive);

}  // namespace airlock::builder
