import { follow, type Listeners, type RunResult } from "./results.ts";
import type { Content, Schemas, Transport } from "./transport.ts";

/** A command in the background of a session. Get one from a `Session`. */
export class Process {
  readonly id: string;
  /** The process as this object last saw it. */
  status: Schemas["Process"];
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string, status: Schemas["Process"]) {
    this.#transport = transport;
    this.#path = path;
    this.id = status.id;
    this.status = status;
  }

  /** Take the output that is kept, and the rest as it comes. Aborting the wait does not end the process. */
  async wait({ signal, ...listeners }: Listeners & { signal?: AbortSignal } = {}): Promise<RunResult> {
    const result = await follow(this.#transport, "GET", `${this.#path}/result`, { signal }, listeners);
    this.status = { ...this.status, running: false, reason: result.reason, exitCode: result.exitCode };
    return result;
  }

  /** The output that is kept so far. It does not wait for more. */
  output(): Promise<Schemas["Output"]> {
    return this.#transport.json("GET", `${this.#path}/output`);
  }

  /** Write to its stdin. With `close`, its input ends after that. */
  async send(content: Content = "", { close = false } = {}): Promise<void> {
    await this.#transport.send("POST", `${this.#path}/input`, { content, query: { close } });
  }

  /** Signal it and all that it has started. With KILL, they have ended when this returns. */
  async kill(signal = "KILL"): Promise<void> {
    this.status = await this.#transport.json("POST", `${this.#path}/kill`, { query: { signal } });
  }
}
