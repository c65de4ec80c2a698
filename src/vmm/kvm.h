// What the host's CPU offers a VMM.
#pragma once

#include <string>

#include "base/files.h"

namespace airlock::vmm {

// Whether KVM is worth trying, by /dev and /proc below `root`. Only a guest that boots shows that it works.
Result<> check_kvm(const Path& root = "/");

// The CPU's model and features, on which a snapshot made on KVM depends, as the words of compatibility.h.
Result<std::string> describe_host_cpu(const Path& root = "/");

}  // namespace airlock::vmm
