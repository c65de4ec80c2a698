import { useState } from 'preact/hooks';
import { url } from '../api/client';
import { useList, useSession } from '../api/hooks';
import type { Key } from '../api/types';
import { Action, Field, type Fields } from '../ui/dialog';
import { ROLES, shortId, visible } from '../ui/format';
import { Icon } from '../ui/icons';
import { Choice, Copy, Empty, State, Table, When } from '../ui/parts';

type NewKey = Key & { secret: string };

const SHOWN: [boolean, string][] = [
  [false, 'All'],
  [true, 'Active'],
];

function Secret({ made, onDone }: { made: NewKey; onDone: () => void }) {
  return (
    <section class="card padded secret" role="alert">
      <p>
        <strong>Copy the key “{visible(made.name)}” now.</strong> It cannot be shown again.
      </p>
      <input
        class="mono"
        readOnly
        aria-label="The new key"
        value={made.secret}
        onFocus={(event) => event.currentTarget.select()}
      />
      <Copy text={made.secret} what="key" />
      <button onClick={onDone}>Done</button>
    </section>
  );
}

export function Keys({ tenant }: { tenant: string }) {
  const { client, key: own } = useSession();
  const path = url`/v1/tenants/${tenant}/keys`;
  const list = useList<Key>(path);
  const [made, setMade] = useState<NewKey>();
  const [onlyActive, setOnlyActive] = useState(false);

  async function create(fields: Fields) {
    const body = {
      name: fields('name'),
      role: fields('role'),
      expires_in: fields('expires_in') || undefined,
    };
    setMade(await client.json<NewKey>('POST', path, { body }));
    return undefined;
  }

  function row(key: Key) {
    const name = visible(key.name);
    async function revoke() {
      await client.send('DELETE', path + url`/${key.id}`);
      return `Revoked ${name}.`;
    }
    return (
      <tr key={key.id}>
        <td class="name">
          {name} {key.id === own.id && <span class="chip">yours</span>}
          <small class="mono">{shortId(key.id)}</small>
        </td>
        <td>{ROLES[key.role]}</td>
        <td>
          <State state={key.state} />
        </td>
        <td class="muted">
          <When time={key.created_at} />
        </td>
        <td class="muted">
          <When time={key.last_used_at} otherwise="Never" />
        </td>
        <td class="muted">
          <When time={key.expires_at} otherwise="Never" />
        </td>
        <td class="end">
          {key.state === 'active' && key.created_by !== null && (
            <Action
              label="Revoke"
              fullLabel={`Revoke ${name}`}
              class="quiet small"
              title={`Revoke ${name}?`}
              verb="Revoke"
              isDangerous
              submit={revoke}
            >
              <p>
                It stops working at once, and its open streams end.{' '}
                {key.id === own.id && 'You will be signed out.'}
              </p>
            </Action>
          )}
        </td>
      </tr>
    );
  }

  const label = (
    <>
      <Icon name="plus" />
      New key
    </>
  );
  return (
    <>
      <div class="toolbar">
        <Choice label="State" options={SHOWN} value={onlyActive} onChange={setOnlyActive} />
        <Action
          label={label}
          class="primary"
          shortcut="n"
          title={`New key for ${tenant}`}
          verb="Create"
          submit={create}
        >
          <Field label="Name">
            <input name="name" required placeholder="Who or what will use it" />
          </Field>
          <Field label="Role">
            <select name="role">
              <option value="member">Member: sandboxes, templates and secrets</option>
              <option value="read_only">Read-only: records, and nothing inside a guest</option>
              <option value="admin">Admin: also keys and the audit log</option>
            </select>
          </Field>
          <Field label="Expires">
            <select name="expires_in">
              <option value="">{own.expires_at ? 'When your own key does' : 'Never'}</option>
              {[1, 7, 30, 90, 365].map((days) => (
                <option key={days} value={`${days}d`}>
                  In {days} {days === 1 ? 'day' : 'days'}
                </option>
              ))}
            </select>
          </Field>
        </Action>
      </div>
      {made && <Secret made={made} onDone={() => setMade(undefined)} />}
      <Table
        label="Keys"
        columns={['Name', 'Role', 'State', 'Created', 'Last used', 'Expires', '']}
        list={{ ...list, value: list.value?.filter((key) => !onlyActive || key.state === 'active') }}
        row={row}
        empty={<Empty title={onlyActive ? 'No active keys' : 'No keys yet'} />}
      />
    </>
  );
}
