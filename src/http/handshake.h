// Turns a connection into a WebSocket. Internal to this folder.
#pragma once

#include "http/client.h"
#include "http/connection.h"

namespace airlock::http {

// Answers a handshake that has been read and found sound; `key` is its Sec-WebSocket-Key.
Task<Result<std::unique_ptr<WebSocket>>> accept_websocket(std::shared_ptr<Connection> connection,
                                                          std::string key, Headers reply_headers,
                                                          size_t message_limit);

Task<Result<Client::Upgrade>> request_websocket(std::shared_ptr<Connection> connection, std::string host,
                                                ClientRequest request, size_t message_limit);

}  // namespace airlock::http
