// Calls to /v1. The key travels only in the Authorization header.
import type { Operation, OperationHandle } from './types';

const MOST_RETRIES = 4;

export class ApiError extends Error {
  /** `status` is 0 if the server was not reached. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, status: number) =>
  error instanceof ApiError && error.status === status;
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** A path, in which each value stays one segment or one parameter. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value)));
}

/** Ends early, and without an error, if `signal` aborts. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener('abort', end);
  });
}

interface Options {
  /** A Blob goes as it is, and anything else as JSON. */
  body?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export class Client {
  constructor(
    private readonly key: string,
    private readonly onRejected: () => void = () => undefined,
  ) {}

  /** Gives a reply that succeeded, or throws. It waits out the tenant's rate limit a few times. */
  async send(method: string, path: string, options: Options = {}): Promise<Response> {
    for (let retries = 0; ; retries++) {
      const response = await this.sendOnce(method, path, options);
      if (response.ok) return response;
      const problem = (await response.json().catch(() => ({}))) as { message?: string; retryable?: boolean };
      if (response.status === 401) this.onRejected();
      if (response.status !== 429 || !problem.retryable || retries === MOST_RETRIES) {
        throw new ApiError(response.status, problem.message ?? `The server answered ${response.status}.`);
      }
      await pause(
        1000 * (Number(response.headers.get('Retry-After')) || 1) + 500 * Math.random(),
        options.signal,
      );
    }
  }

  async json<Reply>(method: string, path: string, options?: Options): Promise<Reply> {
    return (await (await this.send(method, path, options)).json()) as Reply;
  }

  get<Reply>(path: string, signal?: AbortSignal): Promise<Reply> {
    return this.json('GET', path, { signal });
  }

  /** Starts an operation, waits for its end, and gives its sandbox's id. Throws if any part of it failed. */
  async operate(method: string, path: string, body?: object): Promise<string> {
    const handle = await this.json<OperationHandle>(method, path, { body });
    let operation = handle.operation;
    while (!operation?.completed_at) {
      operation = await this.get<Operation>(url`/v1/operations/${handle.operation_id}?wait=20`);
    }
    if (operation.terminal_error) throw new Error(operation.terminal_error.message);
    const failures = operation.result?.results?.flatMap((child) => child.error?.message ?? []) ?? [];
    if (failures[0]) throw new Error(`${failures.length} of the copies did not start: ${failures[0]}`);
    return handle.sandbox_id;
  }

  private async sendOnce(
    method: string,
    path: string,
    { body, headers, signal }: Options,
  ): Promise<Response> {
    const isRaw = body instanceof Blob;
    try {
      return await fetch(path, {
        method,
        signal,
        body: body && (isRaw ? body : JSON.stringify(body)),
        headers: {
          Authorization: `Bearer ${this.key}`,
          ...(body && { 'Content-Type': isRaw ? 'application/octet-stream' : 'application/json' }),
          ...headers,
        },
        cache: 'no-store',
        credentials: 'omit',
        redirect: 'error',
      });
    } catch {
      throw new ApiError(0, 'The server cannot be reached.');
    }
  }
}
