#include "cli/text_formats.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>

#include "base/text.h"

namespace airlock::cli {
namespace {

struct Quantity {
  double number = 0;  // 0 if there is none.
  std::string digits;
  std::string unit;  // In lower case.
};

Quantity split_quantity(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  Quantity quantity{.number = parse_number<double>(digits).value_or(0), .digits{digits}};
  for (const unsigned char c : trim(text.substr(digits.size()))) {
    quantity.unit += static_cast<char>(std::tolower(c));
  }
  return quantity;
}

size_t count_characters(std::string_view utf8) {
  return static_cast<size_t>(std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

}  // namespace

Result<uint32_t> parse_mebibytes(std::string_view text) {
  auto [number, digits, unit] = split_quantity(text);
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.ends_with('i')) unit.pop_back();
  const size_t power = unit.size() == 1 ? std::string_view{"kmgt"}.find(unit) : std::string_view::npos;
  if (number <= 0 || power == std::string_view::npos) {
    return fail(Code::kInvalid, "\"{}\" is not a size with a unit, such as 512m or 2g", text);
  }
  const double mebibytes = std::ceil(std::ldexp(number, 10 * (static_cast<int>(power) - 1)));
  if (mebibytes > UINT32_MAX) return fail(Code::kInvalid, "{} is too large", text);
  return static_cast<uint32_t>(mebibytes);
}

Result<std::string> parse_timeout(std::string_view text) {
  auto [number, digits, unit] = split_quantity(text);
  if (unit.empty()) unit = "s";
  if (number <= 0 || digits.ends_with('.') || unit.size() != 1 || !std::string_view{"smhd"}.contains(unit)) {
    return fail(Code::kInvalid, "\"{}\" is not a time such as 30s, 1.5m, 2h or 1d", text);
  }
  return (digits.starts_with('.') ? "0" : "") + digits + unit;
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const int power = std::min((static_cast<int>(std::bit_width(bytes)) - 1) / 10, 4);
  return fmt::format("{:.1f} {}iB", std::ldexp(static_cast<double>(bytes), -10 * power), "KMGT"[power - 1]);
}

Result<Label> parse_label(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    return fail(Code::kInvalid, "the label \"{}\" must be KEY=VALUE", text);
  }
  return Label{.key{text.substr(0, equals)}, .value{text.substr(equals + 1)}};
}

std::string shell_quote(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view{"_-./:"}.contains(static_cast<char>(c));
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string{text};
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return quoted + "'";
}

std::string format_table(std::vector<Row> rows) {
  constexpr size_t kGap = 3;
  std::vector<size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], count_characters(row[i]));
    }
  }
  std::string table;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      table.append(row[i]).append(widths[i] - count_characters(row[i]) + kGap, ' ');
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

}  // namespace airlock::cli
