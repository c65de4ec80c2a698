#include "store/postgres/library.h"

#include <dlfcn.h>

namespace airlock::store::postgres {
namespace {

Failure unusable() {
  return fail(Code::kUnsupported, "PostgreSQL needs libpq 14 or later (in Debian, libpq5): {}", ::dlerror());
}

Result<Library> load() {
  void* const handle = ::dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return unusable();
  Library loaded;
#define AIRLOCK_FIND(name)                                                            \
  loaded.name = reinterpret_cast<decltype(loaded.name)>(::dlsym(handle, "PQ" #name)); \
  if (loaded.name == nullptr) return unusable();
  AIRLOCK_LIBPQ_FUNCTIONS(AIRLOCK_FIND)
#undef AIRLOCK_FIND
  loaded.ssl_pending = reinterpret_cast<decltype(loaded.ssl_pending)>(::dlsym(handle, "SSL_pending"));
  return loaded;
}

}  // namespace

const Result<Library>& library() {
  static const Result<Library> loaded = load();
  return loaded;
}

}  // namespace airlock::store::postgres
