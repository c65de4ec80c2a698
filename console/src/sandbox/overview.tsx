import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Sandbox } from '../api/types';
import { bytes, calendar, MIB, shortId, sizeOf, visible, visibleLines } from '../ui/format';
import { Choice, Copy, Problem, When } from '../ui/parts';
import { href } from '../ui/route';
import { Chart, CPU, MEMORY, useUsage } from './charts';

const SPANS: [number, string][] = [
  [5, '5 min'],
  [15, '15 min'],
  [60, '1 hour'],
];

function Facts({ title, facts }: { title: string; facts: [string, ComponentChildren][] }) {
  return (
    <section class="card padded" aria-label={title}>
      <h3>{title}</h3>
      {facts.length === 0 && <p class="muted">None</p>}
      <dl class="facts">
        {facts.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </section>
  );
}

export function Overview({ sandbox }: { sandbox: Sandbox }) {
  const [minutes, setMinutes] = useState(5);
  const usage = useUsage(sandbox.id, 60, sandbox.state === 'running' ? 'live' : 'once');
  const samples = usage.value ?? [];
  const last = samples.at(-1);
  const { parent } = sandbox;
  const disk = bytes(sandbox.effective_resources.disk_mib * MIB);

  const details: [string, ComponentChildren][] = [
    [
      'Id',
      <>
        <span class="mono">{sandbox.id}</span>
        <Copy text={sandbox.id} what="id" />
      </>,
    ],
    ['Template', visible(sandbox.template)],
    ['Size', sizeOf(sandbox.effective_resources)],
    ['Disk', last ? `${bytes(last.disk_used_bytes)} used, of ${disk}` : disk],
    ['Isolation', sandbox.isolation],
    ['Created', calendar(sandbox.created_at)],
    ['Next deadline', <When time={sandbox.expires_at} otherwise="None" />],
  ];
  if (parent) {
    details.push(['Parent', <a href={href('sandboxes', parent.sandbox_id)}>{shortId(parent.sandbox_id)}</a>]);
  }

  return (
    <>
      {sandbox.failure_reason !== null && <Problem error={sandbox.failure_reason} />}
      {sandbox.console && (
        <pre class="card output" tabIndex={0} aria-label="The last lines that its VM printed">
          {visibleLines(sandbox.console)}
        </pre>
      )}
      <div class="toolbar">
        <h2>Usage</h2>
        <Choice label="Time span" options={SPANS} value={minutes} onChange={setMinutes} />
      </div>
      <Problem error={usage.error} />
      <div class="columns">
        <Chart measure={CPU} samples={samples} minutes={minutes} />
        <Chart measure={MEMORY} samples={samples} minutes={minutes} />
        <Facts title="Details" facts={details} />
        <Facts
          title="Metadata"
          facts={Object.entries(sandbox.metadata).map(([key, value]) => [
            visible(key),
            visible(String(value)),
          ])}
        />
      </div>
    </>
  );
}
