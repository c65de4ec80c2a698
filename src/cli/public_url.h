// The origin at which clients reach the server, and the domain that sandboxes' ports get from it.
#pragma once

#include "http/url.h"

namespace airlock::cli {

// As an operator types it: http[s]://HOST[:PORT], with no path. The host comes back in its one spelling.
Result<http::Url> parse_public_url(std::string_view text);

// What PORT-ID.DOMAIN ends in: the URL's host, or localhost for loopback, and any port that is not the usual.
std::string domain_of(const http::Url& url);

// The same without the port.
std::string domain_name_of(const http::Url& url);

// A name of that form, for a sandbox that does not exist.
std::string sample_port_name(const http::Url& url);

}  // namespace airlock::cli
