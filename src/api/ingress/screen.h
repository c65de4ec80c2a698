// What may not pass between a client and a guest's service.
#pragma once

#include <string>

#include "api/ingress/address.h"
#include "model/environment.h"

namespace airlock::api::ingress {

inline constexpr std::string_view kSandboxTokenHeader = "X-Access-Token";
inline constexpr std::string_view kTrafficTokenHeader = "E2b-Traffic-Access-Token";
inline constexpr std::string_view kSubprotocolHeader = "Sec-WebSocket-Protocol";
inline constexpr std::string_view kVariablesHeader = "Airlock-Variables";

// Whether it holds anything in the shape of an API key or one of our tokens, valid or not.
bool holds_credential(std::string_view text);

// Removes the routing headers, kVariablesHeader, and each header that holds a credential, be it as a Basic
// password. Of cookies and subprotocols only the one that holds it goes. An application's own credentials
// stay.
void screen_request(http::Headers& headers);

// For the code interpreter, which was started before the sandbox had its variables: NAME=VALUE for each,
// ended by NUL, all in base64. That is cut into lines that any server takes, of which there is at least one.
void add_variables(http::Headers& headers, const Environment& variables);

// Removes all that would reach beyond this one reply, or on a sandbox's own host name beyond that name. On
// the API's, it also keeps a browser from running the reply, and a cache from keeping it.
void screen_reply(http::Headers& headers, Site site);

// Whether the code interpreter, on whichever HTTP server, could take this request for its /execute. Servers
// differ in how they decode and fold a path, so any but a plain one could.
bool may_execute(std::string_view target, const http::Headers& headers);

}  // namespace airlock::api::ingress
