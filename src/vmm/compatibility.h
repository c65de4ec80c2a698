// Whether memory that one VMM captured can be loaded by another.
//
// A VmmIdentity's `host` is a list of words, each of which a guest may have come to rely on: the CPU's model,
// each of its features, and so on. A host that has them all will do, so a kernel that learns of a new feature
// costs no snapshot. Snapshots store these words, so their spelling is fixed.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "model/vmm_identity.h"

namespace airlock::vmm {

// The word for a clock rate. That is measured, so any rate within 0.5% will do for it.
std::string clock_rate_word(uint32_t khz);

// kConflict, with the reason. The builds may differ, as the one that captured the memory is the one to load
// it.
Result<> check_compatible(const VmmIdentity& captured, const VmmIdentity& here);

}  // namespace airlock::vmm
