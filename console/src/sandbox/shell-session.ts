// A shell in a sandbox, over a terminal session's WebSocket.
import { type Client, messageOf, url } from '../api/client';

const SHELL = ['/bin/sh', '-c', 'command -v bash >/dev/null && exec bash -l; exec sh -l'];
const SIGHUP = 1;
const INPUT_PIECE_BYTES = 16 * 1024;

interface Frame {
  type: string;
  data_base64?: string;
  exit_code?: number;
  code?: string;
  message?: string;
}

export interface Status {
  text: string;
  isOver?: boolean;
}

interface Listener {
  onOutput: (bytes: Uint8Array) => void;
  onStatus: (status: Status) => void;
}

export const bytesOf = (binary: string) => Uint8Array.from(binary, (character) => character.charCodeAt(0));

export class ShellSession {
  private socket?: WebSocket;
  private waiting: string[] | undefined = [];
  private seq = 0;
  private isOver = false;

  constructor(private readonly listener: Listener) {}

  async open(
    client: Client,
    sandbox: string,
    size: { cols: number; rows: number },
    user: string | undefined,
  ) {
    this.listener.onStatus({ text: 'Connecting…' });
    try {
      const { attach } = await client.json<{ attach: { url: string; token: string } }>(
        'POST',
        url`/v1/sandboxes/${sandbox}/terminal-sessions`,
        { body: { command: SHELL, size, user } },
      );
      if (this.isOver) return;
      this.socket = new WebSocket(location.origin.replace(/^http/, 'ws') + attach.url, attach.token);
      this.socket.onmessage = (message: MessageEvent<string>) =>
        this.receive(JSON.parse(message.data) as Frame);
      this.socket.onclose = () => this.end('The connection has ended.');
    } catch (error) {
      this.end(messageOf(error));
    }
  }

  write(bytes: Uint8Array) {
    for (let at = 0; at < bytes.length; at += INPUT_PIECE_BYTES) {
      const piece = String.fromCharCode(...bytes.subarray(at, at + INPUT_PIECE_BYTES));
      this.send({ type: 'input', seq: ++this.seq, data_base64: btoa(piece) });
    }
  }

  resize(cols: number, rows: number) {
    this.send({ type: 'resize', cols, rows });
  }

  /** Ends the shell, which a closed socket alone would leave running. It is then silent. */
  hangUp() {
    if (this.isOver) return;
    this.isOver = true;
    if (this.socket?.readyState === WebSocket.OPEN) {
      this.socket.send(JSON.stringify({ type: 'signal', seq: ++this.seq, signal: SIGHUP }));
      this.socket.send(JSON.stringify({ type: 'close' }));
    } else {
      this.socket?.close();
    }
  }

  private send(frame: object) {
    if (this.isOver) return;
    if (this.waiting) this.waiting.push(JSON.stringify(frame));
    else this.socket?.send(JSON.stringify(frame));
  }

  private receive(frame: Frame) {
    if (this.isOver) return;
    switch (frame.type) {
      case 'process_started':
      case 'backend_reconnected':
        for (const text of this.waiting ?? []) this.socket?.send(text);
        this.waiting = undefined;
        this.listener.onStatus({ text: 'Connected' });
        break;
      case 'backend_reconnecting':
        this.listener.onStatus({ text: 'Waiting for the sandbox to run…' });
        break;
      case 'stdout':
      case 'stderr':
        this.listener.onOutput(bytesOf(atob(frame.data_base64 ?? '')));
        break;
      case 'process_exited':
        this.end(`The shell exited with status ${frame.exit_code ?? 0}.`);
        break;
      case 'error':
        // After input or a size that came too late, the exit is still to come.
        if (!frame.code?.endsWith('_not_supported')) this.end(frame.message ?? 'The session failed.');
        break;
    }
  }

  private end(text: string) {
    if (!this.isOver) this.listener.onStatus({ text, isOver: true });
    this.isOver = true;
    this.socket?.close();
  }
}
