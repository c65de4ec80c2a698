#include "cli/options/manual.h"

#include <fmt/core.h>

#include "cli/console.h"

namespace airlock::cli {
namespace {

constexpr std::string_view kOpening = R"(.SH NAME
airlock \- run untrusted code in microVMs
.SH SYNOPSIS
.B airlock
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
Each sandbox is a virtual machine with its own kernel, and has no network until a policy gives it one.
This program is both the server and its client.
The server also speaks the APIs of E2B and of Perplexity's SPACE.
.PP
.I SANDBOX
is an id, a name or the start of an id.
A default is shown in brackets.
.SH COMMANDS
)";

constexpr std::string_view kClosing = R"roff(.SH ENVIRONMENT
.TP
.BR AIRLOCK_URL ", " AIRLOCK_API_KEY ", " AIRLOCK_CA_FILE
A server to use instead of this machine's, its key, and more roots to trust for it.
.TP
.B AIRLOCK_CONFIG
The configuration file.
.TP
.BR AIRLOCK_DATA_DIR ", " AIRLOCK_LISTEN " and so on"
Each option of
.BR serve ,
in capitals.
An option wins over its variable, and that over the file.
.SH FILES
.TP
.I /etc/airlock/airlock.toml
The options of
.BR serve ,
as TOML.
.TP
.I /var/lib/airlock
The data directory: keys, images, the database and snapshots.
.SH EXIT STATUS
0 on success, 1 on failure, and 2 for wrong usage.
.B run
and
.B exec
give the command's own status; or 124 at the timeout, 125 if Airlock failed,
126 if the program cannot be run, and 127 if there is none.
.SH EXAMPLES
.nf
airlock run \-\-allow pypi \-\- pip install requests
airlock create \-\-name dev && airlock exec \-it dev
eval "$(airlock env)"
.fi
.SH SEE ALSO
The whole manual, in
.IR /usr/share/doc/airlock .
)roff";

// Text that roff neither obeys nor prettifies.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : std::string{c};
  return escaped;
}

std::string entry_of(const OptionOutline& option) {
  const std::string names = (option.letter.empty() ? "" : "-" + option.letter + ", ") + "--" + option.name;
  const std::string value = option.shape.empty() ? "" : fmt::format(" \\fI{}\\fR", roff(option.shape));
  return fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", roff(names), value, roff(option.help));
}

}  // namespace

std::string format_manual(const std::vector<CommandOutline>& commands, std::string_view version) {
  std::string page = fmt::format(".TH AIRLOCK 1 \"\" \"Airlock {}\"\n{}", version, kOpening);
  for (const CommandOutline& command : commands) {
    page += fmt::format(
        ".SS {}\n{}.\n",
        roff("airlock " + command.name + (command.operands.empty() ? "" : " ") + command.operands),
        roff(command.summary));
    for (const OptionOutline& option : command.options) page += entry_of(option);
  }
  return page + std::string{kClosing};
}

}  // namespace airlock::cli
