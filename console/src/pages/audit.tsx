import { useState } from 'preact/hooks';
import { url } from '../api/client';
import { useList, useSession } from '../api/hooks';
import type { AuditEntry, Key } from '../api/types';
import { calendar, shortId, visible } from '../ui/format';
import { Empty, Filter, Table } from '../ui/parts';
import { href } from '../ui/route';

const ID = /\b[a-z]+_[\da-f-]{36}\b/g;

function Target({ id, isOwn }: { id: string; isOwn: boolean }) {
  const text = visible(id.replace(ID, shortId));
  return isOwn && id.startsWith('sbx_') ? (
    <a href={href('sandboxes', id)}>{text}</a>
  ) : (
    <span title={id}>{text}</span>
  );
}

export function AuditLog({ tenant }: { tenant: string }) {
  const isOwn = useSession().key.tenant === tenant;
  const [keyId, setKeyId] = useState('');
  const [text, setText] = useState('');
  const keys = useList<Key>(url`/v1/tenants/${tenant}/keys`, 1000);
  const list = useList<AuditEntry>(url`/v1/tenants/${tenant}/audit-log` + (keyId && url`?key_id=${keyId}`));
  const matching = list.value?.filter((entry) =>
    Object.values(entry).join('\n').toLowerCase().includes(text),
  );

  const row = (entry: AuditEntry) => (
    <tr key={entry.seq}>
      <td class="muted">{calendar(entry.time)}</td>
      <td class="wraps">
        {visible(entry.key_name)}
        <small>
          {entry.address}
          {entry.key_tenant !== tenant && ` · of ${entry.key_tenant}`}
        </small>
      </td>
      <td class="name">
        {entry.action}
        <small class="mono" title={`${visible(entry.path)}\n${entry.request_id}`}>
          {entry.method} {visible(entry.path.replace(ID, shortId))}
        </small>
      </td>
      <td class="mono">{entry.target && <Target id={entry.target} isOwn={isOwn} />}</td>
      <td>
        {entry.status === null ? (
          <span class="muted">No reply</span>
        ) : (
          <span class={`chip ${entry.status < 400 ? 'good' : 'bad'}`}>{entry.status}</span>
        )}
      </td>
    </tr>
  );

  return (
    <>
      <div class="toolbar">
        <Filter label="Filter by action, id or address" onChange={setText} />
        <select aria-label="Key" onChange={(event) => setKeyId(event.currentTarget.value)}>
          <option value="">All keys</option>
          {keys.value?.map((key) => (
            <option key={key.id} value={key.id}>
              {visible(key.name)}
            </option>
          ))}
        </select>
      </div>
      <Table
        label="Audit log"
        columns={['Time', 'Key', 'Action', 'Target', 'Status']}
        list={{ ...list, value: matching }}
        row={row}
        empty={
          <Empty
            title={
              list.value?.length ? `None of the newest ${list.value.length} entries matches` : 'No entries'
            }
          />
        }
      />
    </>
  );
}
