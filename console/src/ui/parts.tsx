// The small parts that pages are made of.
import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import { messageOf } from '../api/client';
import type { List, Loaded } from '../api/hooks';
import { calendar, relative, visible } from './format';
import { Icon } from './icons';
import { notify } from './notices';

export interface Parent {
  children?: ComponentChildren;
}

const TONES: Partial<Record<string, string>> = {
  running: 'good',
  ready: 'good',
  active: 'good',
  allowed: 'good',
  failed: 'bad',
  refused: 'bad',
  suspended: 'rest',
  paused: 'rest',
};

export function State({ state }: { state: string }) {
  return <span class={`state ${TONES[state] ?? (state.endsWith('ing') ? 'busy' : '')}`}>{state}</span>;
}

export function When({ time, otherwise = '' }: { time: string | null; otherwise?: string }) {
  if (time === null) return <span class="muted">{otherwise}</span>;
  return (
    <time dateTime={time} title={calendar(time)}>
      {relative(time)}
    </time>
  );
}

interface HeadProps extends Parent {
  title: string;
  above?: { label: string; href: string };
  state?: string;
  about?: ComponentChildren;
}

/** The top of a page. Its children are the page's actions. */
export function Head({ title, above, state, about, children }: HeadProps) {
  useEffect(() => {
    document.title = `${title} · Airlock`;
  }, [title]);
  return (
    <header class="head">
      <div>
        <div class="title">
          {above && <a href={above.href}>{above.label}</a>}
          <h1>{title}</h1>
          {state && <State state={state} />}
        </div>
        {about && <p class="about">{about}</p>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Tabs({
  base,
  tabs,
  current,
}: {
  base: string;
  tabs: Record<string, string>;
  current: string;
}) {
  return (
    <nav class="tabs" aria-label="Sections">
      {Object.entries(tabs).map(([name, label]) => (
        <a key={name} href={`${base}/${name}`} aria-current={name === current ? 'page' : undefined}>
          {label}
        </a>
      ))}
    </nav>
  );
}

export function Problem({ error }: { error: unknown }) {
  if (error === undefined) return null;
  return (
    <p class="problem" role="alert">
      {visible(messageOf(error))}
    </p>
  );
}

/** Says that something is on its way, or why it did not come. */
export function Progress({ of }: { of: Loaded<unknown> }) {
  const isLoading = of.value === undefined && of.error === undefined;
  return isLoading ? <p class="loading">Loading…</p> : <Problem error={of.error} />;
}

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function More({ onClick }: { onClick: (() => void) | undefined }) {
  if (!onClick) return null;
  return (
    <button class="more" onClick={onClick}>
      Show more
    </button>
  );
}

interface TableProps<Item> {
  label: string;
  /** An empty name is that of the column of actions. */
  columns: string[];
  list: List<Item>;
  row: (item: Item) => ComponentChildren;
  empty: ComponentChildren;
}

export function Table<Item>({ label, columns, list, row, empty }: TableProps<Item>) {
  return (
    <>
      <Progress of={list} />
      {list.value?.length === 0 && empty}
      {list.value && list.value.length > 0 && (
        <div class="card table">
          <table aria-label={label}>
            <thead>
              <tr>
                {columns.map((name) => (
                  <th key={name} scope="col">
                    {name || <span class="unseen">Actions</span>}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>{list.value.map(row)}</tbody>
          </table>
        </div>
      )}
      <More onClick={list.loadMore} />
    </>
  );
}

export function Filter({ label, onChange }: { label: string; onChange: (text: string) => void }) {
  return (
    <input
      type="search"
      placeholder={label}
      aria-label={label}
      aria-keyshortcuts="/"
      onInput={(event) => onChange(event.currentTarget.value.trim().toLowerCase())}
    />
  );
}

interface ChoiceProps<Value> {
  label: string;
  options: [Value, string][];
  value: Value;
  onChange: (value: Value) => void;
}

export function Choice<Value>({ label, options, value, onChange }: ChoiceProps<Value>) {
  return (
    <div class="choice" role="group" aria-label={label}>
      {options.map(([option, name]) => (
        <button key={name} aria-pressed={option === value} onClick={() => onChange(option)}>
          {name}
        </button>
      ))}
    </div>
  );
}

export function Copy({ text, what }: { text: string; what: string }) {
  // A page that came over plain HTTP from another machine has no clipboard.
  if (!isSecureContext) return null;
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => notify(`Copied the ${what}.`),
      (error: unknown) => notify(messageOf(error), 'bad'),
    );
  return (
    <button type="button" class="quiet square" aria-label={`Copy the ${what}`} onClick={() => void copy()}>
      <Icon name="copy" />
    </button>
  );
}
