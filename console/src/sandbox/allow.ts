// From a refusal in the egress log to a rule. The guest chose the line's host, method and path, so each must be
// plain before it goes into a rule: a "*" or a range there would allow more than was refused.
import { type Client, hasStatus, url } from '../api/client';
import type { Decision, Policy, Rule } from '../api/types';

// The log cuts each text at this length.
const LONGEST_TEXT = 256;
const NAME = /^([\w-]{1,63}\.)*(?!(\d+|0x[\da-f]*)$)[\w-]{1,63}$/i;
const ADDRESS = /^(\d{1,3}(\.\d{1,3}){3}|[\da-f]*:[\da-f:.]+)$/i;
const STAND_IN = /(^|\.)address\.invalid$/i;
const METHOD = /^[A-Z]{1,16}$/;
const PATH = /^(\/(?!\.+(\/|$))[\w.~@+=,:-]+)+\/?$/;

/** The rules that would allow it, narrowest first. There are none if it is not the default that refused it. */
export function rulesFor({ outcome, rule, kind, host, port, method, path }: Decision): Rule[] {
  if (outcome !== 'refused' || !['default_action', 'no policy'].includes(rule)) return [];
  if (ADDRESS.test(host))
    return port ? [{ ip: host, protocol: kind === 'udp' ? 'udp' : 'tcp', ports: [port] }] : [];
  if (!NAME.test(host) || host.length > 253 || STAND_IN.test(host)) return [];
  if (kind === 'dns') return [[443], [80, 443]].map((ports) => ({ domain: host, ports }));
  if (!port || kind === 'udp') return [];
  if (kind === 'tcp') return [{ domain: host, protocol: 'tcp', ports: [port] }];

  const whole = { domain: host, ports: [port] };
  if (kind !== 'http' || !METHOD.test(method)) return [whole];
  const byMethod = { ...whole, methods: [method] };
  if (!PATH.test(path) || path.length >= LONGEST_TEXT) return [byMethod, whole];
  return [{ ...byMethod, path_prefixes: [path.replace(/\/$/, '')] }, byMethod, whole];
}

export function describe(rule: Rule): string {
  const target = rule.preset ?? rule.domain ?? rule.wildcard_domain ?? rule.ip ?? rule.cidr ?? '';
  return [
    rule.protocol,
    rule.methods?.join(','),
    target + (rule.ports ? `:${rule.ports.join(',')}` : ''),
    rule.repository,
    rule.path_prefixes?.join(' '),
  ]
    .filter(Boolean)
    .join(' ');
}

export const hasRule = (policy: Policy | null | undefined, rule: Rule) =>
  policy?.egress.allow.some((other) => describe(other) === describe(rule) && !other.preset) ?? false;

export async function getPolicy(
  client: Client,
  sandbox: string,
  signal?: AbortSignal,
): Promise<Policy | null> {
  try {
    return await client.get<Policy>(url`/v1/sandboxes/${sandbox}/network-policy`, signal);
  } catch (error) {
    if (hasStatus(error, 404)) return null;
    throw error;
  }
}

/** Adds the rule to the policy as it is now, unless `check` throws, and sends all the rest back untouched. */
export async function allow(client: Client, sandbox: string, rule: Rule, check: (policy: Policy) => void) {
  const policy = (await getPolicy(client, sandbox)) ?? {
    egress: { default_action: 'deny', allow: [], deny: [] },
  };
  if (policy.egress.socks5_proxy?.username) {
    throw new Error(
      'This policy logs in to a proxy. The server never returns that password, so a change from here would lose it. ' +
        'Set the whole policy with “airlock egress set”.',
    );
  }
  check(policy);
  if (!hasRule(policy, rule)) policy.egress.allow.push(rule);
  await client.operate('PATCH', url`/v1/sandboxes/${sandbox}`, { network_policy: { mode: 'set', policy } });
}
