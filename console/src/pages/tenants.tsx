import { useList, useSession } from '../api/hooks';
import type { Tenant } from '../api/types';
import { Action, Field, type Fields } from '../ui/dialog';
import { Icon } from '../ui/icons';
import { Empty, Head, Table, Tabs } from '../ui/parts';
import { go, href } from '../ui/route';
import { AuditLog } from './audit';
import { Keys } from './keys';
import { Meter, Quotas, QUOTAS } from './quotas';

const TABS = { quotas: 'Quotas', keys: 'Keys', audit: 'Audit log' };
const MEASURED = QUOTAS.filter(({ name }) => name !== 'requests_per_second');

export function TenantsPage() {
  const { client } = useSession();
  const list = useList<Tenant>('/v1/tenants');
  async function create(fields: Fields) {
    const { name } = await client.json<Tenant>('POST', '/v1/tenants', { body: { name: fields('name') } });
    go('tenants', name);
    return `Created ${name}.`;
  }
  const label = (
    <>
      <Icon name="plus" />
      New tenant
    </>
  );
  return (
    <>
      <Head title="Tenants" about="Each has its own sandboxes, keys and quotas, and sees no other's.">
        <Action label={label} class="primary" shortcut="n" title="New tenant" verb="Create" submit={create}>
          <Field
            label="Name"
            hint="Lower-case letters, digits and hyphens. A tenant cannot be renamed or deleted."
          >
            <input name="name" required />
          </Field>
        </Action>
      </Head>
      <Table
        label="Tenants"
        columns={['Name', ...MEASURED.map((kind) => kind.label)]}
        list={list}
        row={(tenant) => (
          <tr key={tenant.name}>
            <td class="name">
              <a href={href('tenants', tenant.name)}>{tenant.name}</a>
            </td>
            {MEASURED.map((kind) => (
              <td key={kind.name}>
                <Meter tenant={tenant} kind={kind} />
              </td>
            ))}
          </tr>
        )}
        empty={<Empty title="No tenants" />}
      />
    </>
  );
}

export function TenantPage({ name, tab: wanted = '' }: { name: string; tab: string | undefined }) {
  const tab = Object.hasOwn(TABS, wanted) ? wanted : 'quotas';
  return (
    <>
      <Head title={name} above={{ label: 'Tenants', href: href('tenants') }} />
      <Tabs base={href('tenants', name)} tabs={TABS} current={tab} />
      {tab === 'quotas' && <Quotas tenant={name} />}
      {tab === 'keys' && <Keys tenant={name} />}
      {tab === 'audit' && <AuditLog tenant={name} />}
    </>
  );
}
