// Any file gives settings, or an error that names a line.
#include <cstdlib>

#include "cli/options/settings.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace cli = airlock::cli;
  auto entries = cli::parse_config_file({data, size});
  if (!entries && !entries.error().message.starts_with("line ")) std::abort();
  if (!entries) return 0;
  const auto settings = cli::settings_in(cli::ConfigFile{.path = "/c", .entries = *std::move(entries)},
                                         {{.name = "tls"},
                                          {.name = "kernel", .shape = "FILE"},
                                          {.name = "pool", .shape = "N", .repeats = true}});
  if (!settings && !settings.error().message.starts_with("/c: line ")) std::abort();
  return 0;
}
