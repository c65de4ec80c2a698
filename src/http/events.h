// Server-sent events: the text/event-stream format, both ways.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::http {

struct Event {
  std::string name;               // Empty for none.
  std::string data;               // Each CR, LF or CRLF arrives as LF.
  std::optional<std::string> id;  // This event's own; the parser does not carry it over.
  bool operator==(const Event&) const = default;
};

// Fails if the name or the id holds CR, LF or NUL.
Result<std::string> format_event(const Event& event);

class EventParser {
 public:
  explicit EventParser(size_t event_limit) : limit_{event_limit} {}

  // The events that `bytes` completes. Fails with kTooLarge rather than hold more than the limit.
  Result<std::vector<Event>> feed(std::string_view bytes);

 private:
  void take_line(std::string_view line, std::vector<Event>& events);

  size_t limit_;
  std::string line_;
  Event event_;
  bool after_cr_ = false;
  bool at_start_ = true;
};

}  // namespace airlock::http
