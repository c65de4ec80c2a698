import { useRef } from 'preact/hooks';
import { hasStatus, url } from '../api/client';
import { useGet, useSession } from '../api/hooks';
import type { Sandbox } from '../api/types';
import { SnapshotTree } from '../pages/snapshots';
import { nameOf, sizeOf, visible } from '../ui/format';
import { Empty, Head, Progress, Tabs } from '../ui/parts';
import { href } from '../ui/route';
import { Power, SandboxActions, STARTS, WAKES } from './actions';
import { Egress } from './egress';
import { Files } from './files';
import { Overview } from './overview';
import { TerminalPanel } from './terminal';

const ABOVE = { label: 'Sandboxes', href: href('sandboxes') };

export function SandboxPage({ id, tab: wanted = '' }: { id: string; tab: string | undefined }) {
  const { canWrite } = useSession();
  const loaded = useGet<Sandbox>(url`/v1/sandboxes/${id}`);
  const sandbox = loaded.value;
  const hasTerminal = useRef(false);
  const hasFiles = useRef(false);
  if (hasStatus(loaded.error, 404)) {
    return <Head title="No such sandbox" above={ABOVE} about="It has been deleted, or it never was." />;
  }
  if (!sandbox) return <Progress of={loaded} />;

  const tabs = {
    overview: 'Overview',
    ...(canWrite && { terminal: 'Terminal', files: 'Files' }),
    egress: 'Egress',
    snapshots: 'Snapshots',
  };
  const tab = Object.hasOwn(tabs, wanted) ? wanted : 'overview';

  // To look inside a sandbox would wake it, so that is left to the user. A shell lasts while other tabs are shown.
  const isAtRest = [...WAKES, ...STARTS].includes(sandbox.state);
  hasTerminal.current ||= tab === 'terminal' && sandbox.state === 'running';
  hasFiles.current = tab === 'files' && (sandbox.state === 'running' || (hasFiles.current && !isAtRest));
  const needsPower = (tab === 'terminal' && !hasTerminal.current) || (tab === 'files' && !hasFiles.current);

  return (
    <>
      <Head
        title={nameOf(sandbox)}
        above={ABOVE}
        state={sandbox.state}
        about={`${visible(sandbox.template)} · ${sizeOf(sandbox.effective_resources)}`}
      >
        {canWrite && <SandboxActions sandbox={sandbox} />}
      </Head>
      <Tabs base={href('sandboxes', id)} tabs={tabs} current={tab} />
      <Progress of={loaded} />
      {needsPower && (
        <Empty title={`This sandbox is ${sandbox.state}`}>
          {isAtRest && <Power sandbox={sandbox} class="primary" />}
        </Empty>
      )}
      {tab === 'overview' && <Overview sandbox={sandbox} />}
      {hasTerminal.current && <TerminalPanel id={id} isShown={tab === 'terminal'} />}
      {hasFiles.current && <Files id={id} />}
      {tab === 'egress' && <Egress id={id} />}
      {tab === 'snapshots' && <SnapshotTree around={sandbox} />}
    </>
  );
}
