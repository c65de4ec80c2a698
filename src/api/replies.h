// What the replies of every API share.
#pragma once

#include "api/json.h"
#include "http/message.h"

namespace airlock::api {

Failure with_detail(Failure failure, std::string_view key, std::string_view value);
std::string_view detail_of(const Error& error, std::string_view key);  // Empty if it has none.

// What a client may be told. An internal error may name the host's paths, so it goes to the log instead.
std::string public_message(const Error& error);

http::Response json_response(int status, Json body);

// The client's own, if it is well formed.
std::string request_id_for(const http::Headers& headers);

}  // namespace airlock::api
