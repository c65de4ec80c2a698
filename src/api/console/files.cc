#include "api/console/files.h"

// The build passes their folder to the assembler. Each begins where the one before it ends.
asm(R"(
  .pushsection .rodata.console, "a"
airlock_console_page:
  .incbin "index.html"
airlock_console_script:
  .incbin "console.js"
airlock_console_styles:
  .incbin "console.css"
airlock_console_icon:
  .incbin "icon.svg"
airlock_console_licenses:
  .incbin "licenses.txt"
airlock_console_end:
  .popsection
)");

extern "C" const char airlock_console_page[];
extern "C" const char airlock_console_script[];
extern "C" const char airlock_console_styles[];
extern "C" const char airlock_console_icon[];
extern "C" const char airlock_console_licenses[];
extern "C" const char airlock_console_end[];

namespace airlock::api::console {

std::vector<File> files() {
  return {
      {.name = "",
       .type = "text/html; charset=utf-8",
       .content = {airlock_console_page, airlock_console_script}},
      {.name = "console.js",
       .type = "text/javascript; charset=utf-8",
       .content = {airlock_console_script, airlock_console_styles}},
      {.name = "console.css",
       .type = "text/css; charset=utf-8",
       .content = {airlock_console_styles, airlock_console_icon}},
      {.name = "icon.svg",
       .type = "image/svg+xml",
       .content = {airlock_console_icon, airlock_console_licenses}},
      {.name = "licenses.txt",
       .type = "text/plain; charset=utf-8",
       .content = {airlock_console_licenses, airlock_console_end}},
  };
}

}  // namespace airlock::api::console
