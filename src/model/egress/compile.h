// From a document and its tenant's secrets to what a gateway is told.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/id.h"
#include "base/result.h"
#include "model/egress/document.h"
#include "model/egress/policy.h"

namespace airlock::egress {

inline constexpr size_t kLongestSecretName = 128;
inline constexpr size_t kLongestSecret = 8192;

// What a grant with header rules or a proxy may hold of headers, credentials, masks and roots together.
inline constexpr size_t kMostFilledBytes = 512 * 1024;

struct Secret {
  Uuid id;
  std::string name;
  std::string value;
};

// Letters, digits, '_', '-' and '.', beginning with a letter, a digit or '_'.
Result<> check_secret_name(std::string_view name, std::string_view field = "name");

// Not empty, and fit to be a header's value. An error never shows any of it.
Result<> check_secret_value(std::string_view value, std::string_view field = "value");

// A ceiling only says what is allowed.
Result<> check_ceiling(const Document& document, std::string_view field = "");

// Whether some request that each credential rule is for can pass `ceiling` too.
Result<> check_credentials_pass(const Document& document, const Policy& ceiling,
                                std::string_view field = "network_policy");

// In the order of its precedence, with presets spelled out.
Policy compile(const Document& document);

// Each once, in the order of their first use. One secret may be there both by name and by id.
std::vector<SecretRef> secrets_of(const Document& document);

// kInvalid, naming the binding, if `secrets` lacks one that it refers to. Others are ignored.
Result<std::vector<Credential>> compile_credentials(const Document& document, std::span<const Secret> secrets,
                                                    std::string_view field = "network_policy");

// All of a grant but its ceiling. Fails in the same way, or if `secrets` make its headers too long.
Result<Grant> compile_grant(const Document& document, std::span<const Secret> secrets);

}  // namespace airlock::egress
