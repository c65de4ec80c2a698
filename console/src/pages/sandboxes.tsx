import { useEffect, useRef, useState } from 'preact/hooks';
import { useList, useSession } from '../api/hooks';
import type { Sandbox } from '../api/types';
import { NewSandbox } from '../sandbox/actions';
import { CPU, MEMORY, Sparkline, useUsage } from '../sandbox/charts';
import { nameOf, shortId, sizeOf, visible } from '../ui/format';
import { Choice, Empty, Filter, Head, State, Table, When } from '../ui/parts';
import { href } from '../ui/route';

const SPARKLINE_MINUTES = 3;
const STATES: [string, string][] = [
  ['', 'All'],
  ['running', 'Running'],
  ['suspended', 'Suspended'],
  ['stopped', 'Stopped'],
  ['failed', 'Failed'],
];

function Row({ sandbox }: { sandbox: Sandbox }) {
  // Only the rows on the screen ask for their usage.
  const row = useRef<HTMLTableRowElement>(null);
  const [isOnScreen, setOnScreen] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) =>
      setOnScreen(entries.at(-1)?.isIntersecting ?? false),
    );
    if (row.current) observer.observe(row.current);
    return () => observer.disconnect();
  }, []);
  const isLive = isOnScreen && sandbox.state === 'running';
  const samples = useUsage(sandbox.id, SPARKLINE_MINUTES, isLive ? 'live' : 'off').value ?? [];
  return (
    <tr ref={row}>
      <td class="name">
        <a href={href('sandboxes', sandbox.id)}>{nameOf(sandbox)}</a>
        {sandbox.name && <small class="mono">{shortId(sandbox.id)}</small>}
      </td>
      <td>
        <State state={sandbox.state} />
      </td>
      <td class="wraps">
        {visible(sandbox.template)}
        <small>{sizeOf(sandbox.effective_resources)}</small>
      </td>
      {[CPU, MEMORY].map((measure) => (
        <td key={measure.label}>
          <Sparkline measure={measure} samples={samples} minutes={SPARKLINE_MINUTES} />
        </td>
      ))}
      <td class="muted">
        <When time={sandbox.created_at} />
      </td>
    </tr>
  );
}

function searchText(sandbox: Sandbox): string {
  const metadata = Object.entries(sandbox.metadata).map(([key, value]) => `${key}=${String(value)}`);
  return [sandbox.name, sandbox.id, sandbox.template, ...metadata].join('\n').toLowerCase();
}

export function SandboxesPage() {
  const { canWrite } = useSession();
  const list = useList<Sandbox>('/v1/sandboxes');
  const [text, setText] = useState('');
  const [state, setState] = useState('');
  const all = list.value;
  const matching = all?.filter((each) => (!state || each.state === state) && searchText(each).includes(text));
  const running = all?.filter((each) => each.state === 'running').length ?? 0;
  return (
    <>
      <Head
        title="Sandboxes"
        about={all ? `${running} running, of ${list.loadMore ? 'the newest ' : ''}${all.length}` : '\u00a0'}
      >
        {canWrite && <NewSandbox />}
      </Head>
      <div class="toolbar">
        <Filter label="Filter by name, id, template or metadata" onChange={setText} />
        <Choice label="State" options={STATES} value={state} onChange={setState} />
      </div>
      <Table
        label="Sandboxes"
        columns={['Name', 'State', 'Template', 'CPU', 'Memory', 'Created']}
        list={{ ...list, value: matching }}
        row={(sandbox) => <Row key={sandbox.id} sandbox={sandbox} />}
        empty={
          all?.length ? (
            <Empty
              title={list.loadMore ? `None of the newest ${all.length} matches` : 'No sandbox matches'}
            />
          ) : (
            <Empty title="No sandboxes yet">
              <p>
                They appear here as they are made, as by <code>airlock create</code> or an SDK.
              </p>
            </Empty>
          )
        }
      />
    </>
  );
}
