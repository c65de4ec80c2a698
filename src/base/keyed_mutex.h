#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/task.h"

namespace airlock {

// A Mutex for each key, which exists only while a task holds it or waits for it. Must outlive its locks.
class KeyedMutex {
 public:
  Task<Mutex::Lock> lock(std::string key);

 private:
  std::map<std::string, std::weak_ptr<Mutex>> mutexes_;
};

}  // namespace airlock
