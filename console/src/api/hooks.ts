// How a component gets what the server has.
import { createContext } from 'preact';
import { useContext, useEffect, useRef, useState } from 'preact/hooks';
import type { Client } from './client';
import { follow, type ServerEvent } from './events';
import type { Identity, Page } from './types';

const LARGEST_PAGE = 1000;

export interface Session extends Identity {
  client: Client;
  /** Whether the role may change sandboxes and templates, and look inside a guest. */
  canWrite: boolean;
  isAdmin: boolean;
  /** Grows whenever something may have changed on the server. */
  revision: number;
  refresh: () => void;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error('nobody is signed in');
  return session;
}

export interface Loaded<Value> {
  value?: Value;
  error?: unknown;
}

/**
 * What `load` gives for `subject`. When `revision` changes it is loaded again, once the load under way has
 * ended, and the old value stays meanwhile.
 */
export function useLoad<Value>(
  subject: string,
  revision: string | number,
  load: (signal: AbortSignal) => Promise<Value>,
): Loaded<Value> {
  const [state, setState] = useState<Loaded<Value> & { subject?: string }>({});
  const latest = useRef({ load, revision });
  latest.current = { load, revision };
  const reload = useRef<() => Promise<void>>();

  useEffect(() => {
    const controller = new AbortController();
    let isBusy = false;
    let loaded: string | number | undefined;
    reload.current = async () => {
      if (isBusy) return;
      isBusy = true;
      while (loaded !== latest.current.revision) {
        loaded = latest.current.revision;
        const outcome: Loaded<Value> = await latest.current.load(controller.signal).then(
          (value) => ({ value, error: undefined }),
          (error: unknown) => ({ error }),
        );
        if (controller.signal.aborted) return;
        setState((old) => ({ ...(old.subject === subject && old), ...outcome, subject }));
      }
      isBusy = false;
    };
    return () => controller.abort();
  }, [subject]);
  useEffect(() => void reload.current?.(), [subject, revision]);

  return state.subject === subject ? state : {};
}

export function useGet<Value>(path: string): Loaded<Value> {
  const { client, revision } = useSession();
  return useLoad(path, revision, (signal) => client.get<Value>(path, signal));
}

export interface List<Item> extends Loaded<Item[]> {
  /** Present while the server has more. */
  loadMore?: () => void;
}

/** The first `step` items of a paged list, and as many more on each request. */
export function useList<Item>(path: string, step = 100): List<Item> {
  const { client, revision } = useSession();
  const [wanted, setWanted] = useState(step);
  const { value, error } = useLoad(path, `${revision} ${wanted}`, async (signal) => {
    const items: Item[] = [];
    let cursor: Page<Item>['next_cursor'] = null;
    do {
      const query = new URLSearchParams({ limit: String(Math.min(wanted - items.length, LARGEST_PAGE)) });
      if (cursor !== null) query.set('cursor', String(cursor));
      const page: Page<Item> = await client.get(
        `${path}${path.includes('?') ? '&' : '?'}${query.toString()}`,
        signal,
      );
      items.push(...page.data);
      cursor = page.next_cursor;
    } while (cursor !== null && items.length < wanted);
    return { items, hasMore: cursor !== null };
  });
  return {
    value: value?.items,
    error,
    loadMore: value?.hasMore ? () => setWanted(wanted + step) : undefined,
  };
}

/** The last `most` lines of a log, which are its events called `name`. They are absent until it is open. */
export function useLog<Line>(path: string, name: string, most: number): Loaded<Line[]> {
  const { client, refresh } = useSession();
  const [log, setLog] = useState<Loaded<Line[]>>({});
  useEffect(() => {
    let lines: Line[] = [];
    let timer: number | undefined;
    // A guest can write faster than a page can be drawn.
    const showSoon = () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        setLog({ value: lines });
      }, 150);
    };
    const onEvents = (events: ServerEvent[]) => {
      const added = events
        .filter((event) => event.name === name)
        .map((event) => JSON.parse(event.data) as Line);
      lines = lines.concat(added).slice(-most);
      showSoon();
      if (events.some((event) => event.name === 'end')) refresh();
    };
    setLog({});
    const stop = follow(client, path, {
      onEvents,
      onConnection: showSoon,
      onRefusal: (error) => setLog({ error }),
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, [client, path]);
  return log;
}

/** Grows by one at each interval in which the tab is shown and `isOn`. */
export function useTicks(milliseconds: number, isOn = true): number {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    if (!isOn) return undefined;
    const timer = setInterval(() => {
      if (!document.hidden) setTicks((count) => count + 1);
    }, milliseconds);
    return () => clearInterval(timer);
  }, [milliseconds, isOn]);
  return ticks;
}
