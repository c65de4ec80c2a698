// The parts of /v1's replies that the console reads. /openapi.json has them whole.

export interface Page<Item> {
  data: Item[];
  next_cursor: string | number | null;
}

export interface Resources {
  vcpu: number;
  memory_mib: number;
  disk_mib: number;
}

export interface Sandbox {
  id: string;
  name: string | null;
  state: string;
  isolation: string;
  template: string;
  effective_resources: Resources;
  metadata: Record<string, string | number | boolean>;
  parent: { sandbox_id: string; snapshot_id: string } | null;
  failure_reason: string | null;
  console: string | null;
  created_at: string;
  expires_at: string | null;
}

export interface OperationHandle {
  operation_id: string;
  sandbox_id: string;
  operation?: Operation | null;
}

export interface Operation {
  completed_at: string | null;
  terminal_error: { message: string } | null;
  result: { results?: { error: { message: string } | null }[] } | null;
}

export interface Snapshot {
  id: string;
  sandbox_id: string;
  label: string | null;
  snapshot_type: 'full' | 'disk';
  retention_tier: string;
  stored_bytes: number;
  created_at: string;
}

export interface Sample {
  time: string;
  cpu_percent: number;
  memory_used_bytes: number;
  memory_total_bytes: number;
  disk_used_bytes: number;
  disk_total_bytes: number;
}

export interface FileInfo {
  path: string;
  name: string;
  file_type: 'file' | 'directory' | 'symlink' | 'other';
  size_bytes: number;
  mode: number;
  modified_at: string;
  symlink_target: string | null;
}

export interface Decision {
  seq: number;
  time: string;
  kind: 'dns' | 'tcp' | 'tls' | 'http' | 'udp' | 'dropped';
  outcome: 'allowed' | 'refused' | 'failed';
  host: string;
  port: number | null;
  method: string;
  path: string;
  rule: string;
  detail: string;
  count: number;
}

export interface Rule {
  preset?: string;
  repository?: string;
  domain?: string;
  wildcard_domain?: string;
  ip?: string;
  cidr?: string;
  protocol?: string;
  ports?: number[];
  methods?: string[];
  path_prefixes?: string[];
}

export interface HeaderRule {
  domain?: string;
  wildcard_domain?: string;
  headers: { name: string; value: { secret?: string }[] }[];
}

export interface CredentialRule {
  rule_id: string;
  destination: { exact_host: string; port: number };
  credential_header_bindings: { header_name: string; secret?: string; credential_reference_id?: string }[];
}

/** It has more members, which whoever changes it must keep. */
export interface Policy {
  egress: {
    default_action: string;
    allow: Rule[];
    deny: Rule[];
    precedence?: string;
    header_rules?: HeaderRule[];
    socks5_proxy?: { username?: string };
  };
  network_credential_rules?: CredentialRule[];
}

export interface Template {
  name: string;
  description: string;
  variants: {
    reference: string;
    content_hash: string;
    build_id: string | null;
    built_at: string;
    artifact_size_bytes: number;
    resources: Resources;
  }[];
}

export interface Build {
  id: string;
  name: string | null;
  tags: string[];
  state: string;
  error: { message: string; step: string | null } | null;
  created_at: string;
  ended_at: string | null;
}

export interface BuildLine {
  seq: number;
  time: string;
  level: string;
  step: string | null;
  text: string;
}

export type Role = 'read_only' | 'member' | 'admin';

export interface Key {
  id: string;
  tenant: string;
  name: string;
  role: Role;
  state: 'active' | 'expired' | 'revoked';
  created_at: string;
  expires_at: string | null;
  /** Null for the server's first key, which cannot be revoked. */
  created_by: string | null;
  last_used_at: string | null;
}

export interface Identity {
  key: Key;
  operator: boolean;
}

export type Quota = 'sandboxes' | 'vcpu' | 'memory_mib' | 'disk_mib' | 'stored_bytes' | 'requests_per_second';

export interface Tenant {
  name: string;
  created_at: string;
  quotas: Record<Quota, number | null>;
  usage: Partial<Record<Quota, number>>;
}

export interface AuditEntry {
  seq: number;
  time: string;
  key_id: string;
  key_name: string;
  key_tenant: string;
  action: string;
  method: string;
  path: string;
  target: string | null;
  status: number | null;
  address: string;
  request_id: string;
}
