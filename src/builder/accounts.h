// The users and groups of a tree, by its own files.
#pragma once

#include <string>
#include <string_view>

#include "builder/tree.h"

namespace airlock::builder {

// `text` is "user" or "user:group", each a name or a number. Without a group, a name has its own and a number
// has that of the same number. An unknown name is kInvalid.
Result<Owner> find_owner(const Tree& root, std::string_view text);

// A normal path for one that is absolute, or that begins with "~" for the home of `user`.
Result<std::string> expand_home(const Tree& root, std::string_view path, std::string_view user);

// With a group, a home and the right to sudo. An account that exists, or a number, is left as it is.
Result<> add_account(const Tree& root, std::string_view name);

}  // namespace airlock::builder
