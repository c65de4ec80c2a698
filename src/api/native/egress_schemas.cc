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
      maybe("wildcard_domain",
            string().described(
                "*.example.com, which leaves out example.com itself. With ports, * is every name.")),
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
  return object({{"rule_id", string()},
                 {"destination", destination},
                 {"credential_header_bindings", array(binding, 1, egress::kMostBindings)},
                 maybe("supported_http_methods", methods())})
      .named("CredentialRule");
}

Schema header_rules() {
  const Schema part =
      object({maybe("text", string()), maybe("secret", string().described("A secret's name."))})
          .described("Has one of the two. Only a secret is masked in replies.");
  const Schema header = object({{"name", string()}, {"value", array(part, 0, egress::kMostValueParts)}});
  const Schema rule =
      object({maybe("domain", string()), maybe("wildcard_domain", string()),
              maybe("headers", array(header, 0, egress::kMostHeaders))})
          .named("HeaderRule")
          .described("For HTTPS on port 443. Only the rule that fits a name most closely applies.");
  return array(rule, 0, egress::kMostHeaderRules);
}

Schema socks_proxy() {
  const Schema credential = string(0, egress::kLongestSocksCredential);
  const Schema roots = string(0, egress::kLongestSocksRoots).described("PEM, in place of the host's roots.");
  return object({{"address", string().described("HOST:PORT.")},
                 maybe("username", credential),
                 maybe("password", credential.described("Never returned.")),
                 maybe("tls", object({maybe("server_name", string()), maybe("ca_certificates", roots)}))})
      .named("Socks5Proxy")
      .described("All TCP that is allowed goes through it.");
}

Schema egress_rules() {
  const Schema action = one_of({"allow", "deny"});
  return object(
      {{"default_action", action},
       maybe("allow", rules()),
       maybe("deny", rules()),
       maybe("udp_default_action", action.described("Deny by default.")),
       maybe("precedence", action.described("Which list comes first: deny by default.")),
       maybe("refusals", one_of({"explain", "reset"}).described("With reset, the guest gets no 403 or 502.")),
       maybe("resolvers", array(string(), 0, egress::kMostResolvers)
                              .described("IPv4 addresses that the guest may ask about allowed names.")),
       maybe("socks5_proxy", socks_proxy()),
       maybe("header_rules", header_rules())});
}

}  // namespace

Schema network_policy() {
  const Schema exemption = with_target({maybe("port", port())}).named("InterceptionExemption");
  return object({maybe("version", one_of({"v1"})),
                 {"egress", egress_rules()},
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
