#include "store/store.h"

#include "store/migrations.h"

namespace airlock::store {

Task<Result<std::unique_ptr<Store>>> Store::open(Path path) {
  auto store = std::make_unique<Store>(path);
  const auto connected =
      co_await store->worker_.run([&] { return store->with_reserve([&] { return store->connect(path); }); });
  if (!connected) co_return while_doing(fmt::format("open {}", path.string()), connected.error());
  co_return store;
}

Result<> Store::connect(const Path& path) {
  TRY(database_, Database::open(path));
  return migrate(*database_, migrations());
}

}  // namespace airlock::store
