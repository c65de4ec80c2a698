// Certificates and keys, in the files that people have: PEM as any editor saves it, or DER. All of it blocks.
#pragma once

#include "base/files.h"
#include "cli/host/host_commands.h"
#include "http/tls.h"

namespace airlock::cli {

// At least one. An error names the file.
Result<std::vector<Certificate>> read_certificates(const Path& file);

// The operator's, from --tls-cert and --tls-key, if there is one. The chain may be in any order, and the key
// in the same file. An error names the option at fault.
Result<std::optional<http::Identity>> read_identity(const PublicOptions& options, Time now);

// The same, from the contents of the two files.
Result<http::Identity> parse_identity(std::string_view certificates, std::string_view key, Time now);

}  // namespace airlock::cli
