#include "api/native/schemas.h"
#include "model/egress/compile.h"
#include "model/egress_log.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema uuid() { return string().matching("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"); }
Schema methods() { return array(string(), 0, egress::kMostMethods); }

Schema with_target(std::vector<Property> own) {
  std::vector<Property> all{
      maybe("domain", string()),
      maybe("wildcard_domain", string().described("*.example.com, which leaves out example.com itself.")),
      maybe("ip", string()), maybe("cidr", string()), maybe("ports", array(port(), 0, egress::kMostPorts))};
  all.insert(all.end(), own.begin(), own.end());
  return object(std::move(all));
}

Schema rules() {
  const Schema rule =
      with_target({maybe("protocol", one_of({"http", "tcp", "udp"})), maybe("methods", methods()),
                   maybe("path_prefixes", array(string(), 0, egress::kMostPathPrefixes)),
                   maybe("preset", one_of({"pypi", "npm", "debian", "github"}).described("Only to allow.")),
                   maybe("repository", string().described("OWNER/NAME, for the preset github."))})
          .named("EgressRule")
          .described("Has exactly one of domain, wildcard_domain, ip, cidr and preset.");
  return array(rule, 0, egress::kMostRules);
}

Schema credential_rule() {
  const Schema binding =
      object({maybe("header_name", string().described("Authorization by default, if there is a scheme.")),
              maybe("secret", string().described("A secret's name.")),
              maybe("credential_reference_id", uuid()),
              maybe("scheme", one_of({"bearer", "basic"}).described("Without one, the value goes as it is.")),
              maybe("username", string().described("For basic."))})
          .described("Has either `secret`, or a secret's id as `credential_reference_id`.");
  const Schema destination =
      object({{"exact_host", string()}, maybe("port", port()), maybe("path_prefix", string())});
  return object({maybe("rule_id", string()),
                 {"destination", destination},
                 {"credential_header_bindings", array(binding, 1, egress::kMostBindings)},
                 maybe("supported_http_methods", methods())})
      .named("CredentialRule");
}

}  // namespace

Schema network_policy() {
  const Schema exemption = with_target({maybe("port", port())}).named("InterceptionExemption");
  return object({maybe("version", one_of({"v1"})),
                 {"egress", object({{"default_action", one_of({"allow", "deny"})},
                                    maybe("allow", rules()),
                                    maybe("deny", rules())})},
                 maybe("tls_interception", one_of({"on", "off"}).described("On by default.")),
                 maybe("tls_interception_exemptions", array(exemption, 0, egress::kMostRules)),
                 maybe("network_credential_rules", array(credential_rule(), 0, egress::kMostBindings))})
      .named("NetworkPolicy")
      .described("Deny comes before allow, and then the default. A sandbox without a policy has no network.")
      .left_to_its_parser();
}

Schema network_policy_change() {
  return object({{"mode", one_of({"set", "inherit_template_default"})}, maybe("policy", network_policy())})
      .named("NetworkPolicyChange")
      .described("`set` takes a policy. Templates have none, so the other mode takes the network away.");
}

Schema put_secret() {
  return object({{"value", string(1, egress::kLongestSecret).described("Never returned.")}})
      .named("PutSecretRequest");
}

Schema secret() {
  return object({{"id", uuid()},
                 {"name", string()},
                 {"version", integer().described("From 1; each new value adds one.")},
                 {"created_at", time()},
                 {"updated_at", time()}})
      .named("Secret");
}

Schema egress_decision() {
  return object({{"seq", integer()},
                 {"time", time()},
                 {"kind", one_of({kDecisionKinds.begin(), kDecisionKinds.end()})},
                 {"outcome", one_of({kDecisionOutcomes.begin(), kDecisionOutcomes.end()})},
                 {"host", string()},
                 {"port", port().or_null()},
                 {"method", string()},
                 {"path", string()},
                 {"rule", string().described("What decided.")},
                 {"detail", string().described("Why it failed, or which credentials were added.")},
                 {"count", integer().described("Equal decisions that come close together share a line.")}})
      .named("EgressDecision")
      .described("A text that does not apply is empty. The guest chose host, method and path.");
}

}  // namespace airlock::api::native::schemas
