import { type Client, url } from '../api/client';
import type { FileInfo } from '../api/types';
import { bytes, MIB } from '../ui/format';

// A download is held in the browser until it is whole.
const LARGEST_DOWNLOAD = 512 * MIB;

/** A sandbox's files, with the rights of one of its users, or else of its template's. */
export class Guest {
  private readonly route: string;

  constructor(
    private readonly client: Client,
    sandbox: string,
    private readonly user: string | undefined,
  ) {
    this.route = url`/v1/sandboxes/${sandbox}/files`;
  }

  json<Reply>(verb: string, body: object, signal?: AbortSignal): Promise<Reply> {
    return this.client.json('POST', `${this.route}:${verb}`, { body: { ...body, user: this.user }, signal });
  }

  async stat(path: string, signal?: AbortSignal): Promise<FileInfo> {
    return (await this.json<{ entry: FileInfo }>('stat', { path }, signal)).entry;
  }

  async read(path: string, length: number, signal: AbortSignal): Promise<Uint8Array> {
    const body = { path, length, user: this.user };
    return new Uint8Array(
      await (await this.client.send('POST', `${this.route}:read`, { body, signal })).arrayBuffer(),
    );
  }

  upload(path: string, file: Blob): Promise<Response> {
    return this.client.send('PUT', this.raw(path), { body: file });
  }

  /** The bytes are counted as they come, since a guest's file can be larger than it says. */
  async download(path: string): Promise<Blob> {
    const reader = (await this.client.send('GET', this.raw(path))).body?.getReader();
    const pieces: BlobPart[] = [];
    let size = 0;
    for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
      size += piece.value.length;
      if (size > LARGEST_DOWNLOAD) {
        await reader?.cancel();
        throw new Error(`The console downloads at most ${bytes(LARGEST_DOWNLOAD)}. Use “airlock cp”.`);
      }
      pieces.push(piece.value);
    }
    return new Blob(pieces, { type: 'application/octet-stream' }); // No browser shows that as a page.
  }

  private raw(path: string): string {
    return this.route + url`?path=${path}` + (this.user ? url`&user=${this.user}` : '');
  }
}
