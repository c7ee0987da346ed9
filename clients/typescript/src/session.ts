/// <reference lib="esnext.disposable" preserve="true" />
import { NotFoundError } from "./errors.ts";
import { Process } from "./process.ts";
import { follow, type Listeners, type RunResult } from "./results.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";
import { type Call, type Content, part, type Schemas, type Transport } from "./transport.ts";

interface Following extends Listeners {
  /** Aborting ends the code. */
  signal?: AbortSignal;
}

export type SpawnOptions = Omit<Schemas["Command"], "command">;
export type ExecOptions = SpawnOptions & Following;
export type SessionRunOptions = Omit<Schemas["Code"], "code"> & Following;

/** Get one from a `Client`. Relative paths are under `/workspace`. */
export class Session {
  readonly id: string;
  /** The session as this object last saw it. */
  status?: Schemas["Session"];
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, id: string, status?: Schemas["Session"]) {
    this.#transport = transport;
    this.#path = `/sessions/${part(id)}`;
    this.id = id;
    this.status = status;
  }

  /** Run code in its turn. Python's variables carry over from run to run, unless it is `isolated`. */
  run(code: string | null, { onStdout, onStderr, signal, ...options }: SessionRunOptions = {}): Promise<RunResult> {
    const call = { json: { ...options, code }, signal };
    return follow(this.#transport, "POST", `${this.#path}/run`, call, { onStdout, onStderr });
  }

  /** Run a command beside whatever else is going on. A string is for `sh -c`. There is no default timeout. */
  exec(command: string | string[], { onStdout, onStderr, signal, ...options }: ExecOptions = {}): Promise<RunResult> {
    const call = { json: { ...options, command }, signal };
    return follow(this.#transport, "POST", `${this.#path}/exec`, call, { onStdout, onStderr });
  }

  /** Start a command in the background. It outlives this client. Without `stdin`, its input stays open. */
  async spawn(command: string | string[], options: SpawnOptions = {}): Promise<Process> {
    return this.#process(await this.#json("POST", "processes", { json: { ...options, command } }));
  }

  async processes(): Promise<Process[]> {
    return (await this.#json<Schemas["Processes"]>("GET", "processes")).items.map((each) => this.#process(each));
  }

  async getProcess(id: string): Promise<Process> {
    return this.#process(await this.#json("GET", `processes/${part(id)}`));
  }

  /** Start a command, by default a shell, on a terminal. */
  terminal(options: TerminalOptions): Promise<Terminal> {
    const { onData, ...query } = options;
    return Terminal.open(this.#transport.webSocket(`${this.#path}/terminal`, query), onData);
  }

  /** Write a file, whole or not at all. Folders are made as needed. */
  async write(path: string, content: Content, { executable = false } = {}): Promise<void> {
    await this.#send("PUT", "files", { query: { path, executable }, content });
  }

  async read(path: string): Promise<Uint8Array> {
    return new Uint8Array(await (await this.#send("GET", "files", { query: { path } })).arrayBuffer());
  }

  async readText(path: string): Promise<string> {
    return (await this.#send("GET", "files", { query: { path } })).text();
  }

  readStream(path: string): Promise<ReadableStream<Uint8Array>> {
    return this.#stream("files", { query: { path } });
  }

  /** The entries that are directly in a folder. */
  async listFiles(path = "."): Promise<Schemas["File"][]> {
    const found = [];
    for await (const each of this.#transport.items<Schemas["File"]>(`${this.#path}/folders`, { path, limit: 10_000 })) {
      found.push(each);
    }
    return found;
  }

  async setAllowedHosts(hosts: string[]): Promise<void> {
    this.status = await this.#json("PUT", "allow", { json: { hosts } });
  }

  async addAllowedHosts(hosts: string[]): Promise<void> {
    this.status = await this.#json("PATCH", "allow", { json: { add: hosts } });
  }

  async removeAllowedHosts(hosts: string[]): Promise<void> {
    this.status = await this.#json("PATCH", "allow", { json: { remove: hosts } });
  }

  /** A token for this session alone, which is safe to hand to a browser. */
  async token(permissions: Schemas["TokenRequest"]["permissions"], { seconds }: { seconds?: number } = {}) {
    return (await this.#json<Schemas["Token"]>("POST", "tokens", { json: { permissions, seconds } })).token;
  }

  /** Serve a port at a URL of its own. The answer's `link` lets a browser in. */
  publishPort(port: number, options: Schemas["PortRequest"] = {}): Promise<Schemas["Port"] & { link: string }> {
    return this.#json("PUT", `ports/${port}`, { json: options });
  }

  async unpublishPort(port: number): Promise<void> {
    await this.#send("DELETE", `ports/${port}`);
  }

  async ports(): Promise<Schemas["Port"][]> {
    return (await this.#json<Schemas["Ports"]>("GET", "ports")).items;
  }

  /** A snapshot, for `createSession`'s `source`. */
  export(): Promise<ReadableStream<Uint8Array>> {
    return this.#stream("snapshot");
  }

  /** Remove the Pod and keep the files. The session must have `storage`. */
  async suspend(): Promise<void> {
    this.status = await this.#json("POST", "suspend");
  }

  async resume(): Promise<void> {
    this.status = await this.#json("POST", "resume");
  }

  async refresh(): Promise<Schemas["Session"]> {
    this.status = await this.#transport.json<Schemas["Session"]>("GET", this.#path);
    return this.status;
  }

  /** End the session, with its processes and files. */
  async delete(): Promise<void> {
    await this.#transport.send("DELETE", this.#path).catch((error) => {
      if (!(error instanceof NotFoundError)) throw error;
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.delete();
  }

  #process(state: Schemas["Process"]): Process {
    return new Process(this.#transport, `${this.#path}/processes/${part(state.id)}`, state);
  }

  #send(method: string, route: string, call?: Call): Promise<Response> {
    return this.#transport.send(method, `${this.#path}/${route}`, call);
  }

  #json<Answer>(method: string, route: string, call?: Call): Promise<Answer> {
    return this.#transport.json(method, `${this.#path}/${route}`, call);
  }

  async #stream(route: string, call?: Call): Promise<ReadableStream<Uint8Array>> {
    return (await this.#send("GET", route, call)).body ?? new Blob().stream();
  }
}
