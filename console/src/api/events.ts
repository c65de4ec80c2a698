// Server-sent events, over fetch: EventSource cannot send a key in a header.
import { ApiError, type Client, pause } from './client';

const RETRY_MILLISECONDS = 2000;

export interface ServerEvent {
  name: string;
  id: string | undefined;
  data: string;
}

export interface Follower {
  /** With those that arrived together. */
  onEvents: (events: ServerEvent[]) => void;
  onConnection?: (isOpen: boolean) => void;
  /** The server refused the stream, and it is not tried again. */
  onRefusal?: (error: ApiError) => void;
}

// Airlock ends lines with LF alone, and an event's data is one line of JSON.
function parse(block: string): ServerEvent[] {
  const lines = block.split('\n');
  const field = (name: string) => lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
  const data = field('data');
  return data === undefined ? [] : [{ name: field('event') ?? 'message', id: field('id'), data }];
}

async function* batches(response: Response): AsyncGenerator<ServerEvent[]> {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const blocks = (rest + piece.value).split('\n\n');
    rest = blocks.pop() ?? '';
    yield blocks.flatMap(parse);
  }
}

/**
 * Follows a stream, across breaks, until an event `end` or until the returned function is called. A browser has
 * six connections to a server for all its tabs, so a hidden tab lets go, and catches up when it is shown.
 */
export function follow(client: Client, path: string, follower: Follower): () => void {
  let lastId: string | undefined;
  let attempt = new AbortController();

  async function read(signal: AbortSignal) {
    const headers = { Accept: 'text/event-stream', ...(lastId && { 'Last-Event-ID': lastId }) };
    const response = await client.send('GET', path, { headers, signal });
    follower.onConnection?.(true);
    for await (const events of batches(response)) {
      if (signal.aborted) return;
      lastId = events.findLast((event) => event.id)?.id ?? lastId;
      if (events.length > 0) follower.onEvents(events);
      if (events.some((event) => event.name === 'end')) stop();
    }
  }

  async function keepReading(signal: AbortSignal) {
    for (;;) {
      const error = await read(signal).catch((thrown: unknown) => thrown);
      if (signal.aborted) return;
      if (error instanceof ApiError && error.status >= 400 && error.status < 429) {
        stop();
        follower.onRefusal?.(error);
        return;
      }
      follower.onConnection?.(false);
      await pause(RETRY_MILLISECONDS, signal);
    }
  }

  function restart() {
    attempt.abort();
    attempt = new AbortController();
    if (!document.hidden) void keepReading(attempt.signal);
  }

  function stop() {
    attempt.abort();
    document.removeEventListener('visibilitychange', restart);
  }

  document.addEventListener('visibilitychange', restart);
  restart();
  return stop;
}
