// The parameters that routes of several subjects take.
#pragma once

#include <limits>

#include "api/native/routes.h"

namespace airlock::api::native {

inline Parameter key() {
  const Schema schema = shape::string(1, 1024).matching(R"(^[\t -~]+$)");
  return {kIdempotencyKey, schema.described("Makes the request safe to send again."), Parameter::In::kHeader};
}

inline Parameter last_event_id() {
  const Schema schema = shape::integer(0, std::numeric_limits<int64_t>::max());
  return {kLastEventId, schema.described("Continue just after this event."), Parameter::In::kHeader};
}

inline Parameter wait() {
  return {"wait",
          shape::integer(0, kLongestOperationWait.count()).described("Seconds to wait for it to end.")};
}

inline Parameter limit() {
  return {"limit", shape::integer(0, 65535).described("0 means 100; at most 1000 are given.")};
}

inline Parameter cursor() {
  return {"cursor", shape::string(1, 4096)
                        .matching(R"(^pc1_[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+$)")
                        .described("An earlier page's next_cursor.")};
}

// See Call::log_position.
inline std::vector<Parameter> log_parameters() {
  const Schema seq = shape::integer(0, std::numeric_limits<int64_t>::max());
  return {limit(),
          {"after", seq.described("Only lines with a greater seq.")},
          {"cursor", seq.described("An earlier page's next_cursor, which is a seq too.")},
          last_event_id()};
}

}  // namespace airlock::api::native
