#include "model/time_text.h"

#include "base/text.h"
#include "model/checks.h"

namespace airlock {
namespace {

namespace chrono = std::chrono;

constexpr size_t kMostDurationCharacters = 24;

bool is_number(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

std::optional<Duration> unit_named(char letter) {
  switch (letter) {
    case 's':
      return 1s;
    case 'm':
      return 1min;
    case 'h':
      return 1h;
    case 'd':
      return 24h;
    default:
      return std::nullopt;
  }
}

// `unit` times 0.<digits>, rounded up so that nothing positive becomes zero.
Duration fraction_of(Duration unit, std::string_view digits) {
  Duration sum{};
  for (size_t place = digits.size(); place-- > 0;) sum = (sum + unit * (digits[place] - '0') + 9ns) / 10;
  return sum;
}

// In `shape`, 0 stands for any digit, and T for T or t.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char actual, char wanted) {
    return wanted == '0' ? is_digit(actual) : actual == wanted || (wanted == 'T' && actual == 't');
  });
}

int number_at(std::string_view text, size_t position, size_t length) {
  return *parse_number<int>(text.substr(position, length));
}

std::optional<Duration> parse_offset(std::string_view text) {
  if (text == "Z" || text == "z") return 0s;
  if (!has_shape(text, "+00:00") && !has_shape(text, "-00:00")) return std::nullopt;
  const chrono::hours hours{number_at(text, 1, 2)};
  const chrono::minutes minutes{number_at(text, 4, 2)};
  if (hours > 23h || minutes > 59min) return std::nullopt;
  return text[0] == '+' ? hours + minutes : -(hours + minutes);
}

}  // namespace

Result<Duration> parse_duration(std::string_view field, std::string_view text) {
  const auto malformed = [&] {
    return invalid_field(field, "must be a positive number and one of s, m, h and d, as in 30s or 1.5m");
  };
  if (text.empty() || text.size() > kMostDurationCharacters) return malformed();
  const auto unit = unit_named(text.back());
  const auto parts = split(text.substr(0, text.size() - 1), '.');
  if (!unit || parts.empty() || parts.size() > 2 || !std::ranges::all_of(parts, is_number))
    return malformed();

  const auto too_long = [&] {
    return invalid_field(field, fmt::format("must be at most {}d", kLongestDuration / 24h));
  };
  const auto whole = parse_number<int64_t>(parts[0]);
  if (!whole || *whole > kLongestDuration / *unit) return too_long();
  const Duration total = *whole * *unit + fraction_of(*unit, parts.size() == 2 ? parts[1] : "");
  if (total > kLongestDuration) return too_long();
  if (total == 0s) return malformed();
  return total;
}

std::string format_duration(Duration duration) {
  std::string text = fmt::format("{}.{:09}", duration / 1s, (duration % 1s).count());
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text + 's';
}

std::string format_time(Time time) {
  const auto micros = chrono::floor<chrono::microseconds>(time);
  const auto day = chrono::floor<chrono::days>(micros);
  const chrono::year_month_day date{day};
  const chrono::hh_mm_ss clock{micros - day};
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(),
                     clock.seconds().count(), clock.subseconds().count());
}

std::optional<Time> parse_time(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00T00:00:00";
  if (!has_shape(text.substr(0, kShape.size()), kShape)) return std::nullopt;
  const int year = number_at(text, 0, 4);
  const auto date = chrono::year{year} / number_at(text, 5, 2) / number_at(text, 8, 2);
  const chrono::hours hours{number_at(text, 11, 2)};
  const chrono::minutes minutes{number_at(text, 14, 2)};
  const chrono::seconds seconds{number_at(text, 17, 2)};  // 60 is a leap second.
  if (year < 1700 || year > 2200 || !date.ok()) return std::nullopt;
  if (hours > 23h || minutes > 59min || seconds > 60s) return std::nullopt;

  text.remove_prefix(kShape.size());
  std::string_view fraction;
  if (text.starts_with('.')) {
    fraction = text.substr(1, text.find_first_not_of("0123456789", 1) - 1);
    if (fraction.empty()) return std::nullopt;
    text.remove_prefix(1 + fraction.size());
  }
  const auto offset = parse_offset(text);
  if (!offset) return std::nullopt;
  return chrono::sys_days{date} + hours + minutes + seconds + fraction_of(1s, fraction.substr(0, 9)) -
         *offset;
}

}  // namespace airlock
