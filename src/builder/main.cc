// airlock-builder: does a build's work with images and files, inside its VM.
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <string>
#include <thread>
#include <vector>

#include "base/text.h"
#include "builder/calls.h"
#include "model/builder_calls.h"

namespace airlock::builder {
namespace {

constexpr size_t kLongestMessage = kKiB;

void show_life() {
  do {
    std::this_thread::sleep_for(10s);
  } while (::write(STDERR_FILENO, "\n", 1) == 1);
}

// The middle of a long one is a path, and its ends say what went wrong.
int report(const Error& error) {
  std::string words = printable(error.message);
  if (words.size() > kLongestMessage)
    words.replace(kLongestMessage / 2, words.size() - kLongestMessage, "...");
  std::fputs(words.c_str(), stderr);
  return builder_calls::kFirstFailure + static_cast<int>(error.code);
}

int run(const std::vector<std::string>& words) {
  ::umask(022);
  std::signal(SIGPIPE, SIG_IGN);
  // OpenSSL would read its configuration from the image.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr);
  std::thread{show_life}.detach();
  try {
    const Result<> outcome = run_call(words);
    return outcome ? 0 : report(outcome.error());
  } catch (const std::exception& fault) {
    return report({.message = fault.what()});
  }
}

}  // namespace
}  // namespace airlock::builder

int main(int count, char** arguments) {
  // On a host it would change that host's accounts, and freeze its disk.
  if (count == 0 || arguments[0] != std::string_view{airlock::builder_calls::kProgram}) {
    std::fputs("airlock-builder runs only where a build has put it\n", stderr);
    return 2;
  }
  return airlock::builder::run({arguments + 1, arguments + count});
}
