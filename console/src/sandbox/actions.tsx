// Making a sandbox, and changing its state.
import { url } from '../api/client';
import { useList, useSession } from '../api/hooks';
import type { Sandbox, Template } from '../api/types';
import { Action, Check, Command, Field, type Fields } from '../ui/dialog';
import { nameOf } from '../ui/format';
import { Icon } from '../ui/icons';
import { Problem } from '../ui/parts';
import { go, href } from '../ui/route';

const PRESETS = { pypi: 'PyPI', npm: 'npm', debian: 'Debian', github: 'GitHub' };

export const WAKES = ['suspended', 'paused'];
export const STARTS = ['stopped', 'failed'];

function NewSandboxFields() {
  const templates = useList<Template>('/v1/templates', 1000);
  const references = templates.value?.flatMap((each) => each.variants.map((variant) => variant.reference));
  return (
    <>
      <Field label="Name">
        <input name="name" placeholder="Optional" />
      </Field>
      <Field label="Template">
        <select name="template">
          {(references ?? ['base:latest']).map((reference) => (
            <option key={reference}>{reference}</option>
          ))}
        </select>
      </Field>
      <Problem error={templates.error} />
      <div class="pair">
        <Field label="vCPUs">
          <input name="vcpu" type="number" min="1" placeholder="The template's" />
        </Field>
        <Field label="Memory, in MiB">
          <input name="memory_mib" type="number" min="1" placeholder="The template's" />
        </Field>
      </div>
      <fieldset class="inline">
        <legend>May download from</legend>
        {Object.entries(PRESETS).map(([name, label]) => (
          <Check key={name} name={name}>
            {label}
          </Check>
        ))}
      </fieldset>
    </>
  );
}

export function NewSandbox() {
  const { client } = useSession();
  async function create(fields: Fields) {
    const allow = Object.keys(PRESETS).flatMap((preset) => (fields(preset) ? { preset } : []));
    const amount = (name: string) => (fields(name) ? Number(fields(name)) : undefined);
    const from = location.hash;
    const id = await client.operate('POST', '/v1/sandboxes', {
      name: fields('name') || undefined,
      template: fields('template'),
      resources: { vcpu: amount('vcpu'), memory_mib: amount('memory_mib') },
      network_policy: allow.length > 0 ? { egress: { default_action: 'deny', allow } } : undefined,
    });
    if (location.hash === from) go('sandboxes', id);
    return 'Created the sandbox.';
  }
  const label = (
    <>
      <Icon name="plus" />
      New sandbox
    </>
  );
  return (
    <Action label={label} class="primary" shortcut="n" title="New sandbox" verb="Create" submit={create}>
      <NewSandboxFields />
    </Action>
  );
}

/** The one step that its state suggests: to suspend it, or to make it run. */
export function Power({ sandbox, class: style }: { sandbox: Sandbox; class?: string }) {
  const { client } = useSession();
  const { state } = sandbox;
  const isWaking = [...WAKES, 'restoring', 'resuming'].includes(state);
  const verb = isWaking ? 'Wake' : [...STARTS, 'starting'].includes(state) ? 'Start' : 'Suspend';
  return (
    <Command
      class={style}
      run={() => client.operate('POST', url`/v1/sandboxes/${sandbox.id}:${verb.toLowerCase()}`)}
    >
      {verb}
    </Command>
  );
}

export function SandboxActions({ sandbox }: { sandbox: Sandbox }) {
  const { client } = useSession();
  const path = url`/v1/sandboxes/${sandbox.id}`;
  const name = nameOf(sandbox);

  async function checkpoint(fields: Fields) {
    await client.operate('POST', `${path}:checkpoint`, { label: fields('label') || undefined });
    return 'Took a checkpoint.';
  }
  async function fork(fields: Fields) {
    await client.operate('POST', `${path}:fork`, {
      count: Number(fields('count')),
      name: fields('name') || undefined,
    });
    return `Forked ${name}.`;
  }
  async function stop() {
    await client.operate('POST', `${path}:stop`);
    return `Stopped ${name}.`;
  }
  async function remove() {
    await client.operate('DELETE', path);
    if (location.hash.startsWith(href('sandboxes', sandbox.id))) go('sandboxes');
    return `Deleted ${name}.`;
  }

  return (
    <>
      <Power sandbox={sandbox} />
      <Action label="Checkpoint" title="Take a checkpoint" verb="Take checkpoint" submit={checkpoint}>
        <Field label="Label" hint="A checkpoint keeps files, memory and processes, until you delete it.">
          <input name="label" placeholder="Optional" />
        </Field>
      </Action>
      <Action label="Fork" title={`Fork ${name}`} verb="Fork" submit={fork}>
        <p>Each copy starts with this sandbox's files, memory, processes and network policy.</p>
        <div class="pair">
          <Field label="Name of the copies">
            <input name="name" placeholder="Optional" />
          </Field>
          <Field label="How many">
            <input name="count" type="number" min="1" max="100" defaultValue="1" required />
          </Field>
        </div>
      </Action>
      {!STARTS.includes(sandbox.state) && (
        <Action label="Stop" title={`Stop ${name}?`} verb="Stop" isDangerous submit={stop}>
          <p>Its processes end. Its disk is kept, and it can be started again.</p>
        </Action>
      )}
      <Action
        label="Delete"
        class="danger"
        title={`Delete ${name}?`}
        verb="Delete"
        isDangerous
        submit={remove}
      >
        <p>Its disk and memory are lost. Only the checkpoints that were asked for are kept.</p>
      </Action>
    </>
  );
}
