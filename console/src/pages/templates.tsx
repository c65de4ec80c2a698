import { useEffect } from 'preact/hooks';
import { url } from '../api/client';
import { useList, useSession, useTicks } from '../api/hooks';
import type { Build, Template } from '../api/types';
import { Action } from '../ui/dialog';
import { bytes, shortId, sizeOf, visible } from '../ui/format';
import { Empty, Head, State, Table, When } from '../ui/parts';
import { href } from '../ui/route';
import { buildName, buildTime } from './build';

function TemplateRows({ template }: { template: Template }) {
  const { client, canWrite } = useSession();
  const { name, variants } = template;
  async function remove() {
    await client.send('DELETE', url`/v1/templates/${name}`);
    return `Deleted ${name}.`;
  }
  const isBuiltIn = variants.some((variant) => variant.build_id === null);
  const actions = canWrite && !isBuiltIn && (
    <Action
      label="Delete"
      fullLabel={`Delete ${name}`}
      class="quiet small"
      title={`Delete ${name}?`}
      verb="Delete"
      isDangerous
      submit={remove}
    >
      <p>All its tags go, and its builds are cancelled. Its sandboxes and their snapshots go on.</p>
    </Action>
  );
  if (variants.length === 0) {
    return (
      <tr>
        <td class="name">{visible(name)}</td>
        <td class="muted" colSpan={4}>
          No build of it has succeeded.
        </td>
        <td class="end">{actions}</td>
      </tr>
    );
  }
  return (
    <>
      {variants.map(({ reference, build_id, ...variant }, at) => (
        <tr key={reference}>
          <td class="name">
            {build_id ? <a href={href('templates', build_id)}>{visible(reference)}</a> : visible(reference)}
            {template.description && <small>{visible(template.description)}</small>}
          </td>
          <td class="mono muted" title={variant.content_hash}>
            {shortId(variant.content_hash)}
          </td>
          <td>{sizeOf(variant.resources)}</td>
          <td>{bytes(variant.artifact_size_bytes)}</td>
          <td class="muted">
            <When time={variant.built_at} />
          </td>
          <td class="end">{at === 0 && actions}</td>
        </tr>
      ))}
    </>
  );
}

function buildRow(build: Build) {
  return (
    <tr key={build.id}>
      <td class="name">
        <a href={href('templates', build.id)}>{buildName(build)}</a>
        {build.error && <small class="clipped">{visible(build.error.message)}</small>}
      </td>
      <td>
        <State state={build.state} />
      </td>
      <td class="mono muted">{shortId(build.id)}</td>
      <td>{buildTime(build)}</td>
      <td class="muted">
        <When time={build.created_at} />
      </td>
    </tr>
  );
}

export function TemplatesPage() {
  const { refresh } = useSession();
  const templates = useList<Template>('/v1/templates');
  const builds = useList<Build>('/v1/builds', 25);
  const ticks = useTicks(3000, builds.value?.some((build) => build.ended_at === null) ?? false);
  useEffect(() => {
    if (ticks > 0) refresh();
  }, [ticks]);
  return (
    <>
      <Head title="Templates" about="What a sandbox can begin as." />
      <Table
        label="Templates"
        columns={['Template', 'Release', 'Size', 'Layer', 'Built', '']}
        list={templates}
        row={(template) => <TemplateRows key={template.name} template={template} />}
        empty={<Empty title="No templates" />}
      />
      <h2 class="section">Builds</h2>
      <Table
        label="Builds"
        columns={['Template', 'State', 'Build', 'Took', 'Started']}
        list={builds}
        row={buildRow}
        empty={
          <Empty title="No builds yet">
            <p>
              Start one with <code>airlock template build</code>, and follow its log here.
            </p>
          </Empty>
        }
      />
    </>
  );
}
