// How the server is reached, where a reply must say so; and what it logs.
#pragma once

#include <string>

namespace airlock::api {

struct Options {
  std::string public_url = "http://localhost";  // An origin, with no closing slash.

  // A sandbox's port is at "{port}-{id}.{domain}". It includes a port if the scheme's own is not the one.
  std::string domain = "localhost";

  bool log_requests = false;  // Otherwise only those that fail by the server's fault.
};

}  // namespace airlock::api
