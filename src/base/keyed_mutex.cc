#include "base/keyed_mutex.h"

namespace airlock {

Task<Mutex::Lock> KeyedMutex::lock(std::string key) {
  struct Held {
    std::shared_ptr<Mutex> mutex;
    Mutex::Lock lock;  // Last, so that it goes first.
  };
  const auto held = std::make_shared<Held>(mutexes_[key].lock());
  if (!held->mutex) {
    held->mutex = {new Mutex, [this, key](Mutex* unused) {
                     mutexes_.erase(key);
                     delete unused;
                   }};
    mutexes_[key] = held->mutex;
  }
  held->lock = co_await held->mutex->lock();
  co_return held;
}

}  // namespace airlock
