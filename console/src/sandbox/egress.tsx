import { useState } from 'preact/hooks';
import { url } from '../api/client';
import { useLoad, useLog, useSession } from '../api/hooks';
import type { Decision, Policy, Rule } from '../api/types';
import { FormDialog } from '../ui/dialog';
import { calendar, clock, visible } from '../ui/format';
import { Choice, Empty, Filter, type Parent, Progress, State, Table } from '../ui/parts';
import { allow, describe, getPolicy, hasRule, rulesFor } from './allow';
import { checkShown, consequencesOf } from './consequences';

const MOST_LINES = 2000; // All that the server keeps.
const ROWS = 200;
const OUTCOMES: [string, string][] = [
  ['', 'All'],
  ['refused', 'Refused'],
  ['allowed', 'Allowed'],
  ['failed', 'Failed'],
];

function PolicySummary({ policy }: { policy: Policy | null }) {
  if (!policy) return <p class="card padded policy muted">This sandbox has no policy, and so no network.</p>;
  const { default_action, allow: allowed, deny } = policy.egress;
  const chips = (rules: Rule[], tone: string) =>
    rules.map((rule, at) => (
      <li key={at} class={`chip ${tone}`}>
        {tone === 'bad' && 'deny '}
        {visible(describe(rule))}
      </li>
    ));
  return (
    <section class="card padded policy" aria-label="Policy">
      <h3>Policy</h3>
      <ul>
        {chips(deny, 'bad')}
        {chips(allowed, 'good')}
        <li class="muted">All else is {default_action === 'allow' ? 'allowed' : 'denied'}.</li>
      </ul>
      <details>
        <summary>The whole document</summary>
        <pre class="output" tabIndex={0}>
          {JSON.stringify(policy, null, 2)}
        </pre>
      </details>
    </section>
  );
}

function meaningOf(rule: Rule): string {
  if (rule.path_prefixes) return 'This method, on this path and below it';
  if (rule.methods) return 'This method, on any path';
  if (rule.protocol) return 'Any bytes, which the gateway does not read';
  return rule.ports?.length === 1 ? 'Any web request on this port' : 'Any web request on these ports';
}

function Warning({ label, lines, children }: Parent & { label: string; lines: string[] }) {
  if (lines.length === 0) return null;
  return (
    <section class="warning" aria-label={label}>
      <p>{children}</p>
      <ul>
        {lines.map((line, at) => (
          <li key={at}>{visible(line)}</li>
        ))}
      </ul>
    </section>
  );
}

interface AllowProps {
  id: string;
  rules: Rule[];
  policy: Policy | null | undefined;
  onClose: () => void;
}

function AllowDialog({ id, rules, policy, onClose }: AllowProps) {
  const { client } = useSession();
  const [rule, setRule] = useState(rules[0]);
  const shown = consequencesOf(policy, rule);
  async function submit() {
    if (!rule) throw new Error('Choose a rule.');
    await allow(client, id, rule, (current) => checkShown(shown, consequencesOf(current, rule)));
    return `Allowed ${describe(rule)}.`;
  }
  return (
    <FormDialog title="Allow this?" verb="Allow" submit={submit} onClose={onClose}>
      <p>The guest chose this destination, and could send it whatever it holds.</p>
      <fieldset>
        <legend>The rule to add</legend>
        {rules.map((each, at) => (
          <label key={at} class="option">
            <input type="radio" name="rule" checked={each === rule} onChange={() => setRule(each)} />
            <span>
              <code>{describe(each)}</code>
              <small>{meaningOf(each)}</small>
            </span>
          </label>
        ))}
      </fieldset>
      <Warning label="Deny rules that it overrides" lines={shown.denials}>
        In this policy, allow comes before deny. The new rule wins over these deny rules, wherever they
        overlap:
      </Warning>
      <Warning label="Secrets that it sends" lines={shown.headers}>
        The gateway would send these headers to {rule?.domain}, whose owner can read them:
      </Warning>
    </FormDialog>
  );
}

function destinationOf(line: Decision): string {
  if (line.kind === 'dropped') return line.count > 0 ? 'Decisions that were not logged' : 'A gap in the log';
  return visible(line.host) + (line.port === null ? '' : `:${line.port}`);
}

export function Egress({ id }: { id: string }) {
  const { client, canWrite, revision } = useSession();
  const policy = useLoad(id, revision, (signal) => getPolicy(client, id, signal));
  const log = useLog<Decision>(url`/v1/sandboxes/${id}/egress-log`, 'decision', MOST_LINES);
  const [text, setText] = useState('');
  const [outcome, setOutcome] = useState('');
  const [rows, setRows] = useState(ROWS);
  const [offered, setOffered] = useState<Rule[]>();
  const lines = log.value
    ?.filter((line) => !outcome || line.outcome === outcome)
    .filter((line) =>
      `${line.method} ${destinationOf(line)}${line.path} ${line.rule}`.toLowerCase().includes(text),
    )
    .reverse();

  function row(line: Decision) {
    const rules = rulesFor(line);
    const isAdded = rules.some((rule) => hasRule(policy.value, rule));
    return (
      <tr key={line.seq}>
        <td class="muted" title={calendar(line.time)}>
          {clock(line.time)}
        </td>
        <td>
          {line.kind !== 'dropped' && <State state={line.outcome} />}
          {line.count > 1 && <span class="muted"> ×{line.count}</span>}
        </td>
        <td class="mono muted">{visible(line.method) || line.kind}</td>
        <td class="mono name">
          {destinationOf(line)}
          <span class="muted">{visible(line.path)}</span>
        </td>
        <td class="muted wraps">
          {visible(line.rule)}
          {line.detail && <small>{visible(line.detail)}</small>}
        </td>
        <td class="end">
          {isAdded && <span class="muted">Now allowed</span>}
          {canWrite && !isAdded && rules.length > 0 && (
            <button class="small" onClick={() => setOffered(rules)}>
              Allow this
            </button>
          )}
        </td>
      </tr>
    );
  }

  return (
    <>
      <Progress of={policy} />
      {policy.value !== undefined && <PolicySummary policy={policy.value} />}
      <div class="toolbar">
        <Filter label="Filter by host, path or rule" onChange={setText} />
        <Choice label="Outcome" options={OUTCOMES} value={outcome} onChange={setOutcome} />
      </div>
      <Table
        label="Egress log"
        columns={['Time', 'Outcome', 'Kind', 'Destination', 'Decided by', '']}
        list={{
          value: lines?.slice(0, rows),
          error: log.error,
          loadMore: lines && lines.length > rows ? () => setRows(rows + ROWS) : undefined,
        }}
        row={row}
        empty={
          <Empty title={log.value?.length ? 'No line matches' : 'No traffic yet'}>
            <p>Lookups, connections and requests appear here as the gateway decides them.</p>
          </Empty>
        }
      />
      {offered && (
        <AllowDialog id={id} rules={offered} policy={policy.value} onClose={() => setOffered(undefined)} />
      )}
    </>
  );
}
