#include "http/events.h"

#include <algorithm>
#include <utility>

namespace airlock::http {
namespace {

// The length of the first line. Much faster than find_first_of on the long lines that carry output.
size_t line_length(std::string_view text) {
  constexpr size_t kStride = 1024;  // Keeps a text of many lines, with only one kind of ending, linear.
  for (size_t start = 0; start < text.size(); start += kStride) {
    const std::string_view part = text.substr(start, kStride);
    const size_t end = std::min(part.find('\n'), part.find('\r'));
    if (end != std::string_view::npos) return start + end;
  }
  return text.size();
}

bool is_one_line(std::string_view text) { return line_length(text) == text.size() && !text.contains('\0'); }

}  // namespace

Result<std::string> format_event(const Event& event) {
  if (!is_one_line(event.name) || !is_one_line(event.id.value_or(""))) {
    return fail(Code::kInvalid, "the name and the id of an event must each be one line");
  }
  std::string text;
  text.reserve(event.data.size() + 128);
  if (!event.name.empty()) text.append("event: ").append(event.name).append("\n");
  for (std::string_view rest = event.data;;) {
    const size_t length = line_length(rest);
    text.append("data: ").append(rest.substr(0, length)).append("\n");
    if (length == rest.size()) break;
    rest.remove_prefix(length + (rest.substr(length).starts_with("\r\n") ? 2 : 1));
  }
  if (event.id) text.append("id: ").append(*event.id).append("\n");
  text += '\n';
  return text;
}

Result<std::vector<Event>> EventParser::feed(std::string_view bytes) {
  std::vector<Event> events;
  while (!bytes.empty()) {
    if (std::exchange(after_cr_, false) && bytes.front() == '\n') {
      bytes.remove_prefix(1);
      continue;
    }
    const size_t length = line_length(bytes);
    const size_t held =
        line_.size() + event_.name.size() + event_.data.size() + (event_.id ? event_.id->size() : 0);
    if (held + length > limit_) return fail(Code::kTooLarge, "an event is longer than {} bytes", limit_);
    line_ += bytes.substr(0, length);
    if (length == bytes.size()) break;
    after_cr_ = bytes[length] == '\r';
    bytes.remove_prefix(length + 1);
    take_line(line_, events);
    line_.clear();
  }
  return events;
}

void EventParser::take_line(std::string_view line, std::vector<Event>& events) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (std::exchange(at_start_, false) && line.starts_with(kByteOrderMark)) {
    line.remove_prefix(kByteOrderMark.size());
  }
  if (line.empty()) {
    Event event = std::exchange(event_, {});
    if (event.data.empty()) return;
    event.data.pop_back();
    events.push_back(std::move(event));
    return;
  }
  const std::string_view field = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(line.size(), field.size() + 1));
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "event") event_.name = value;
  if (field == "data") event_.data.append(value).append("\n");
  if (field == "id" && !value.contains('\0')) event_.id = value;
}

}  // namespace airlock::http
