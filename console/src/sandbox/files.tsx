import { useRef, useState } from 'preact/hooks';
import { messageOf } from '../api/client';
import { useLoad, useSession } from '../api/hooks';
import type { FileInfo } from '../api/types';
import { Action, Field, type Fields, FormDialog } from '../ui/dialog';
import { bytes, visible } from '../ui/format';
import { Icon } from '../ui/icons';
import { notify } from '../ui/notices';
import { Choice, Empty, Table, When } from '../ui/parts';
import { Guest } from './guest';
import { Preview } from './preview';

const ROWS = 500;
const ICONS = { directory: 'folder', symlink: 'link', file: 'file', other: 'file' } as const;
const USERS: [string | undefined, string][] = [
  [undefined, 'As its user'],
  ['root', 'As root'],
];

const join = (folder: string, name: string) => `${folder.replace(/\/$/, '')}/${name}`;
const parentOf = (path: string) => path.replace(/\/[^/]*\/?$/, '') || '/';
const modeText = (mode: number) =>
  'rwxrwxrwx'.replace(/./g, (letter, at: number) => (mode & (256 >> at) ? letter : '-'));

async function list(guest: Guest, path: string, signal: AbortSignal) {
  const folder = path.startsWith('/') ? path : (await guest.stat(path, signal)).path;
  const { entries } = await guest.json<{ entries: FileInfo[] }>('list', { path: folder }, signal);
  const rank = (entry: FileInfo) => (entry.file_type === 'directory' ? 0 : 1);
  return { folder, entries: entries.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name)) };
}

export function Files({ id }: { id: string }) {
  const { client } = useSession();
  const [path, setPath] = useState('~');
  const [user, setUser] = useState<string>();
  const [rows, setRows] = useState(ROWS);
  const [previewed, setPreviewed] = useState<string>();
  const [clash, setClash] = useState<File[]>();
  const picker = useRef<HTMLInputElement>(null);
  const up = useRef<HTMLButtonElement>(null);

  // A listing counts as access, so it is never repeated unasked: that would keep the sandbox awake.
  const [changes, setChanges] = useState(0);
  const reload = () => setChanges((count) => count + 1);
  const guest = new Guest(client, id, user);
  const listing = useLoad(JSON.stringify([path, user]), changes, (signal) => list(guest, path, signal));
  const folder = listing.value?.folder ?? path;
  const entries = listing.value?.entries;

  function enter(target: string) {
    setPath(target);
    setRows(ROWS);
    reload();
  }
  async function open(entry: FileInfo) {
    const target = join(folder, entry.name);
    const leadsToFolder = () =>
      guest.json('list', { path: target }).then(
        () => true,
        () => false,
      );
    if (entry.file_type === 'directory' || (entry.file_type === 'symlink' && (await leadsToFolder()))) {
      up.current?.focus(); // The row is about to go.
      enter(target);
    } else {
      setPreviewed(target);
    }
  }
  async function change(verb: string, body: object) {
    await guest.json(verb, body).finally(reload);
    return undefined;
  }
  async function upload(files: File[]) {
    for (const file of files) await guest.upload(join(folder, file.name), file).finally(reload);
    return files.length === 1 ? 'Uploaded the file.' : `Uploaded ${files.length} files.`;
  }
  const exists = (name: string) => entries?.some((entry) => entry.name === name) ?? false;
  function onPicked(input: HTMLInputElement) {
    const files = [...(input.files ?? [])];
    input.value = '';
    if (files.some((file) => exists(file.name))) setClash(files);
    else if (files.length > 0)
      upload(files).then(notify, (error: unknown) => notify(messageOf(error), 'bad'));
  }
  const makeFolder = (fields: Fields) => change('mkdir', { path: join(folder, fields('name')) });

  function row(entry: FileInfo) {
    const name = visible(entry.name);
    const isFolder = entry.file_type === 'directory';
    return (
      <tr key={entry.name}>
        <td class="name">
          <button class="text" onClick={() => void open(entry)}>
            <Icon name={ICONS[entry.file_type]} />
            {name}
          </button>
          {entry.symlink_target && <span class="muted"> → {visible(entry.symlink_target)}</span>}
        </td>
        <td>{entry.file_type === 'file' && bytes(entry.size_bytes)}</td>
        <td class="mono muted">{modeText(entry.mode)}</td>
        <td class="muted">
          <When time={entry.modified_at} />
        </td>
        <td class="end">
          <Action
            label="Delete"
            fullLabel={`Delete ${name}`}
            class="quiet small"
            title={`Delete ${name}?`}
            verb="Delete"
            isDangerous
            submit={() => change('remove', { path: join(folder, entry.name), recursive: isFolder })}
          >
            <p>{isFolder ? 'The folder and all that is in it are lost.' : 'This cannot be undone.'}</p>
          </Action>
        </td>
      </tr>
    );
  }

  return (
    <>
      <div class="toolbar">
        <button ref={up} onClick={() => enter(parentOf(folder))}>
          Up
        </button>
        <input
          class="mono path"
          aria-label="Folder"
          aria-keyshortcuts="/"
          spellcheck={false}
          defaultValue={folder}
          ref={(input) => {
            if (input && input !== document.activeElement) input.value = folder;
          }}
          onKeyDown={(event) => {
            if (event.key === 'Enter') enter(event.currentTarget.value || '~');
          }}
        />
        <Choice label="User" options={USERS} value={user} onChange={setUser} />
        <button onClick={reload}>Refresh</button>
        <Action label="New folder" shortcut="n" title="New folder" verb="Create" submit={makeFolder}>
          <Field label="Name">
            <input name="name" required />
          </Field>
        </Action>
        <button disabled={!entries} onClick={() => picker.current?.click()}>
          Upload
        </button>
        <input ref={picker} type="file" multiple hidden onChange={(event) => onPicked(event.currentTarget)} />
      </div>
      <Table
        label="Files"
        columns={['Name', 'Size', 'Mode', 'Modified', '']}
        list={{
          value: entries?.slice(0, rows),
          error: listing.error,
          loadMore: entries && entries.length > rows ? () => setRows(rows + ROWS) : undefined,
        }}
        row={row}
        empty={<Empty title="This folder is empty" />}
      />
      {previewed !== undefined && (
        <Preview guest={guest} path={previewed} onClose={() => setPreviewed(undefined)} />
      )}
      {clash && (
        <FormDialog
          title="Replace files?"
          verb="Replace"
          isDangerous
          submit={() => upload(clash)}
          onClose={() => setClash(undefined)}
        >
          <p>
            This folder already has{' '}
            {clash.flatMap(({ name }) => (exists(name) ? visible(name) : [])).join(', ')}.
          </p>
        </FormDialog>
      )}
    </>
  );
}
