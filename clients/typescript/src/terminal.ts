import { NotStartedError, SandboxLostError } from "./errors.ts";
import { type RunResult, resultOf } from "./results.ts";

export interface TerminalOptions {
  onData: (bytes: Uint8Array) => unknown;
  /** Default: a shell. */
  command?: string[];
  rows?: number;
  columns?: number;
  user?: string;
}

// Half of the gateway's limit on a message.
const MESSAGE_BYTES = 512 * 1024;

/** A command on a terminal. Get one from a `Session`. */
export class Terminal {
  /** Settles when the command ends, or the connection does. */
  readonly ended: Promise<RunResult>;
  readonly #socket: WebSocket;

  private constructor(socket: WebSocket, onData: TerminalOptions["onData"]) {
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    this.ended = new Promise((resolve, reject) => {
      socket.addEventListener("message", ({ data }) => {
        typeof data === "string" ? resolve(resultOf(JSON.parse(data))) : onData(new Uint8Array(data));
      });
      socket.addEventListener("close", ({ reason }) => {
        reject(new SandboxLostError(reason || "ConnectionLost", "The terminal was closed before its command ended."));
      });
    });
    // Nobody has to wait for the end.
    this.ended.catch(() => {});
  }

  static open(socket: WebSocket, onData: TerminalOptions["onData"]): Promise<Terminal> {
    const terminal = new Terminal(socket, onData);
    return new Promise((resolve, reject) => {
      socket.addEventListener("open", () => resolve(terminal));
      // A WebSocket does not tell why it was refused.
      const message = "The terminal was refused. Check the session, and that the token has the permission exec.";
      socket.addEventListener("error", () => reject(new NotStartedError("StartFailed", message)));
    });
  }

  write(input: string | Uint8Array): void {
    const bytes = typeof input === "string" ? new TextEncoder().encode(input) : input;
    for (let start = 0; start < bytes.length; start += MESSAGE_BYTES) {
      this.#socket.send(bytes.slice(start, start + MESSAGE_BYTES));
    }
  }

  resize(rows: number, columns: number): void {
    this.#socket.send(JSON.stringify({ rows, columns }));
  }

  /** This ends the command too. */
  close(): void {
    this.#socket.close();
  }
}
