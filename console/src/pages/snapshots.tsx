import { url } from '../api/client';
import { useList, useSession } from '../api/hooks';
import type { Sandbox, Snapshot } from '../api/types';
import { Action, Check, Field, type Fields } from '../ui/dialog';
import { bytes, calendar, nameOf, shortId, visible } from '../ui/format';
import { Icon } from '../ui/icons';
import { Empty, More, Progress, State, When } from '../ui/parts';
import { href } from '../ui/route';
import { type Branch, growBranches, rootOf } from './lineage';

const STEP = 1000;

const labelOf = (snapshot: Snapshot) => (snapshot.label ? visible(snapshot.label) : shortId(snapshot.id));

function SnapshotActions({ snapshot, owner }: { snapshot: Snapshot; owner: Sandbox | undefined }) {
  const { client } = useSession();
  const label = labelOf(snapshot);
  const diskOnly = snapshot.snapshot_type === 'full' && (
    <Check name="disk">Boot from its disk, without its memory</Check>
  );

  async function rollBack(fields: Fields) {
    const body = { snapshot_name: snapshot.id, disk_only: Boolean(fields('disk')) };
    await client.operate('POST', url`/v1/sandboxes/${snapshot.sandbox_id}:rollback`, body);
    return `Rolled back to ${label}.`;
  }
  async function create(fields: Fields) {
    const body = {
      snapshot: snapshot.id,
      name: fields('name') || undefined,
      disk_only: Boolean(fields('disk')),
    };
    await client.operate('POST', '/v1/sandboxes', body);
    return 'Created the sandbox.';
  }
  async function remove() {
    await client.send('DELETE', url`/v1/snapshots/${snapshot.id}`);
    return `Deleted ${label}.`;
  }

  const button = (text: string, fullLabel: string) => ({ label: text, fullLabel, class: 'quiet small' });
  return (
    <span class="actions">
      {owner && (
        <Action
          {...button('Roll back', `Roll back to ${label}`)}
          title={`Roll back to ${label}?`}
          verb="Roll back"
          isDangerous
          submit={rollBack}
        >
          <p>
            All that {nameOf(owner)} has done since {calendar(snapshot.created_at)} is lost.
          </p>
          {diskOnly}
        </Action>
      )}
      <Action
        {...button('New sandbox', `New sandbox from ${label}`)}
        title={`New sandbox from ${label}`}
        verb="Create"
        submit={create}
      >
        <Field label="Name" hint="It starts with no network policy.">
          <input name="name" placeholder="Optional" />
        </Field>
        {diskOnly}
      </Action>
      <Action
        {...button('Delete', `Delete ${label}`)}
        title={`Delete ${label}?`}
        verb="Delete"
        isDangerous
        submit={remove}
      >
        <p>Nothing can be rolled back to it afterwards. Sandboxes that came from it do not need it.</p>
      </Action>
    </span>
  );
}

interface NodeProps {
  branch: Branch;
  current: string | undefined;
  /** What to say of a branch that has no record. */
  absence: string;
}

function Node({ branch, current, absence }: NodeProps) {
  const { canWrite } = useSession();
  const { sandbox, snapshot } = branch;
  return (
    <li>
      <div class={`node ${branch.kind}`} aria-current={branch.id === current ? 'true' : undefined}>
        <Icon name={branch.kind === 'sandbox' ? 'box' : 'camera'} />
        {sandbox && (
          <>
            <a href={href('sandboxes', sandbox.id)}>{nameOf(sandbox)}</a>
            {sandbox.name && <span class="mono muted">{shortId(sandbox.id)}</span>}
            <State state={sandbox.state} />
          </>
        )}
        {snapshot && (
          <>
            <span>{labelOf(snapshot)}</span>
            <span class="chip">{snapshot.retention_tier}</span>
            <span class="muted">
              {snapshot.snapshot_type === 'disk' && 'disk only · '}
              {bytes(snapshot.stored_bytes)} · <When time={snapshot.created_at} />
            </span>
            {canWrite && <SnapshotActions snapshot={snapshot} owner={branch.parent?.sandbox} />}
          </>
        )}
        {!sandbox && !snapshot && (
          <span class="muted">
            {shortId(branch.id)} ({absence})
          </span>
        )}
      </div>
      {branch.children.length > 0 && (
        <ul>
          {branch.children.map((child) => (
            <Node key={child.id} branch={child} current={current} absence={absence} />
          ))}
        </ul>
      )}
    </li>
  );
}

/** Every family that has a snapshot, newest first; or the one `around` a sandbox. */
export function SnapshotTree({ around }: { around?: Sandbox }) {
  const sandboxes = useList<Sandbox>('/v1/sandboxes', STEP);
  const snapshots = useList<Snapshot>('/v1/snapshots', STEP);
  if (!sandboxes.value) return <Progress of={sandboxes} />;
  if (!snapshots.value) return <Progress of={snapshots} />;

  const branches = growBranches(sandboxes.value.concat(around ?? []), snapshots.value);
  const own = around && branches.get(around.id);
  const roots = (own ? [rootOf(own)] : [...branches.values()]).filter(
    (each) => !each.parent && each.children.length > 0,
  );
  const isPartial = Boolean(sandboxes.loadMore ?? snapshots.loadMore);
  function loadMore() {
    sandboxes.loadMore?.();
    snapshots.loadMore?.();
  }
  return (
    <>
      <Progress of={snapshots} />
      {roots.length === 0 && (
        <Empty title={isPartial ? 'None among the newest snapshots' : 'No snapshots yet'}>
          <p>A checkpoint, a suspend or a fork makes one.</p>
        </Empty>
      )}
      {roots.map((root) => (
        <ul key={root.id} class="card tree">
          <Node
            branch={root}
            current={around?.id}
            absence={isPartial ? 'deleted, or not loaded' : 'deleted'}
          />
        </ul>
      ))}
      <More onClick={isPartial ? loadMore : undefined} />
    </>
  );
}
