// Whatever a client sends, each reply is one line of valid JSON.
#include <algorithm>
#include <cstdlib>

#include "cli/mcp/tools.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  namespace cli = airlock::cli;
  namespace mcp = cli::mcp;
  static const mcp::Offer kOffer{.version = "1", .tools = mcp::describe_tools()};
  for (const auto& line : mcp::Lines{1024}.feed(std::string{data, size} + '\n')) {
    mcp::Step step = mcp::interpret(kOffer, line);
    if (const auto* const call = std::get_if<mcp::Call>(&step)) {
      const auto checked = mcp::check_arguments(*call);
      step = mcp::reply_to(*call, mcp::error_result(checked ? "" : checked.error().message));
    }
    if (const auto* const reply = std::get_if<boost::json::object>(&step)) {
      const std::string text = cli::format_json(*reply);
      if (!cli::parse_json(text) || std::ranges::count(text, '\n') != 1) std::abort();
    }
  }
  return 0;
}
