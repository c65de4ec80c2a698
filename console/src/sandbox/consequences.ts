// What a new rule does besides letting one line through. Where that depends on the request, or on where a name
// leads, it is listed.
import type { CredentialRule, HeaderRule, Policy, Rule } from '../api/types';
import { describe } from './allow';

const HEADER_RULE_PORT = 443;

export interface Consequences {
  /** The deny rules that it would win over. */
  denials: string[];
  /** What the gateway would add to the requests that it allows. */
  headers: string[];
}

const hasPort = (rule: Rule, port: number) => rule.ports?.includes(port) ?? true;
const patternOf = (rule: Rule) => rule.domain ?? rule.wildcard_domain ?? '';

/** The server returns a policy's names in lower case, and with no dot at the end. */
function names(rule: Rule, host: string): boolean {
  const name = host.toLowerCase();
  return rule.wildcard_domain ? name.endsWith(rule.wildcard_domain.slice(1)) : name === rule.domain;
}

function mayOverlap(rule: Rule, denial: Rule): boolean {
  if (rule.ports?.every((port) => !hasPort(denial, port))) return false;
  // A name may lead to any address, and bytes that are not read may ask a server for any site.
  return !rule.domain || Boolean(rule.protocol) || !patternOf(denial) || names(denial, rule.domain);
}

/** The name itself, or else the longest wildcard. */
function closest(rules: HeaderRule[], host: string): HeaderRule | undefined {
  const matching = rules.filter((rule) => names(rule, host));
  matching.sort((a, b) => patternOf(b).length - patternOf(a).length);
  return matching.find((rule) => rule.domain) ?? matching[0];
}

function sentByHeaderRule(rule: HeaderRule): string[] {
  return rule.headers.map(({ name, value }) => {
    const secrets = value.flatMap(({ secret }) => (secret ? `the secret ${secret}` : []));
    const content = secrets.join(' and ') || 'text from the policy';
    return `${name}, with ${content} (header rule for ${patternOf(rule)})`;
  });
}

function sentByCredentialRule(rule: CredentialRule): string[] {
  return rule.credential_header_bindings.map(({ header_name, secret, credential_reference_id }) => {
    const which = secret ?? `whose id is ${credential_reference_id ?? ''}`;
    return `${header_name}, with the secret ${which} (credential rule ${rule.rule_id})`;
  });
}

function headersFor(policy: Policy, rule: Rule): string[] {
  const host = rule.domain;
  if (!host) return []; // What goes to an address is never decrypted.
  const headerRule = hasPort(rule, HEADER_RULE_PORT) && closest(policy.egress.header_rules ?? [], host);
  const credentialRules = (policy.network_credential_rules ?? []).filter(
    ({ destination }) => names({ domain: destination.exact_host }, host) && hasPort(rule, destination.port),
  );
  return (headerRule ? sentByHeaderRule(headerRule) : []).concat(
    credentialRules.flatMap(sentByCredentialRule),
  );
}

export function consequencesOf(policy: Policy | null | undefined, rule: Rule | undefined): Consequences {
  if (!policy || !rule) return { denials: [], headers: [] };
  const later = policy.egress.precedence === 'allow' ? policy.egress.deny : [];
  return {
    denials: later.filter((denial) => mayOverlap(rule, denial)).map(describe),
    headers: headersFor(policy, rule),
  };
}

/** Throws if the policy has changed so that the rule does more than was `shown`. */
export function checkShown(shown: Consequences, now: Consequences) {
  const isShown = (kind: keyof Consequences) => now[kind].every((line) => shown[kind].includes(line));
  if (isShown('denials') && isShown('headers')) return;
  throw new Error(
    'Nothing was added: the rule now does more than was shown. Read the warnings, and confirm again.',
  );
}
