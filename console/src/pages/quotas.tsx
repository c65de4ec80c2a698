import { url } from '../api/client';
import { useGet, useSession } from '../api/hooks';
import type { Quota, Tenant } from '../api/types';
import { Action, Field, type Fields } from '../ui/dialog';
import { bytes, MIB } from '../ui/format';
import { Progress } from '../ui/parts';

interface Kind {
  name: Quota;
  label: string;
  about: string;
  /** For one that is a size: the bytes in its own unit. It is typed in MiB. */
  unitBytes?: number;
}

export const QUOTAS: Kind[] = [
  { name: 'sandboxes', label: 'Sandboxes', about: 'In any state' },
  { name: 'vcpu', label: 'vCPUs', about: 'Of sandboxes and builders that have a VM' },
  { name: 'memory_mib', label: 'Memory', about: 'Of sandboxes and builders that have a VM', unitBytes: MIB },
  { name: 'disk_mib', label: 'Disk', about: 'The sizes of all sandboxes’ disks', unitBytes: MIB },
  {
    name: 'stored_bytes',
    label: 'Stored',
    about: 'Snapshots and templates, as they are on disk',
    unitBytes: 1,
  },
  { name: 'requests_per_second', label: 'Requests', about: 'Each second, by all its keys together' },
];

export function Meter({ tenant, kind }: { tenant: Tenant; kind: Kind }) {
  const text = (amount: number) =>
    kind.unitBytes ? bytes(amount * kind.unitBytes) : amount.toLocaleString();
  const used = tenant.usage[kind.name];
  const limit = tenant.quotas[kind.name];
  if (used === undefined) {
    return (
      <div class="meter">
        <strong>{limit === null ? 'No limit' : `Up to ${text(limit)}`}</strong>
      </div>
    );
  }
  const share = limit === null ? 0 : limit === 0 ? 1 : Math.min(used / limit, 1);
  return (
    <div class="meter">
      <strong>{text(used)}</strong>{' '}
      <span class="muted">{limit === null ? '· no limit' : `of ${text(limit)}`}</span>
      <div
        class={`bar ${limit === null ? 'endless' : share >= 1 ? 'bad' : share >= 0.8 ? 'busy' : ''}`}
        aria-hidden="true"
      >
        <div style={{ width: `${100 * share}%` }} />
      </div>
    </div>
  );
}

function EditQuotas({ tenant }: { tenant: Tenant }) {
  const { client } = useSession();
  const scale = ({ unitBytes }: Kind) => (unitBytes ? MIB / unitBytes : 1);
  function typed(kind: Kind): string {
    const limit = tenant.quotas[kind.name];
    return limit === null ? '' : String(limit / scale(kind));
  }
  async function save(fields: Fields) {
    const limitOf = (kind: Kind) =>
      fields(kind.name) ? Math.round(Number(fields(kind.name)) * scale(kind)) : null;
    const changed = QUOTAS.filter((kind) => fields(kind.name) !== typed(kind));
    const body = Object.fromEntries(changed.map((kind) => [kind.name, limitOf(kind)]));
    await client.send('PATCH', url`/v1/tenants/${tenant.name}/quotas`, { body });
    return 'Saved the quotas.';
  }
  return (
    <Action label="Edit quotas" title={`Quotas of ${tenant.name}`} verb="Save" submit={save}>
      <div class="pair">
        {QUOTAS.map((kind) => (
          <Field
            key={kind.name}
            label={kind.label + (kind.unitBytes ? ', in MiB' : kind.name in tenant.usage ? '' : ' a second')}
          >
            <input
              name={kind.name}
              type="number"
              min="0"
              step={scale(kind) > 1 ? 'any' : 1}
              placeholder="No limit"
              defaultValue={typed(kind)}
            />
          </Field>
        ))}
      </div>
    </Action>
  );
}

export function Quotas({ tenant: name }: { tenant: string }) {
  const { operator } = useSession();
  const loaded = useGet<Tenant>(url`/v1/tenants/${name}`);
  const tenant = loaded.value;
  return (
    <>
      <Progress of={loaded} />
      {tenant && (
        <div class="quotas">
          {QUOTAS.map((kind) => (
            <section key={kind.name} class="card padded" aria-label={kind.label}>
              <h3>{kind.label}</h3>
              <Meter tenant={tenant} kind={kind} />
              <small>{kind.about}</small>
            </section>
          ))}
        </div>
      )}
      {tenant &&
        (operator ? <EditQuotas tenant={tenant} /> : <p class="muted">Only an operator can change these.</p>)}
    </>
  );
}
