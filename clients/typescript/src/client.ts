import { ClusterError } from "./errors.ts";
import { follow, type Listeners, type RunResult, resultOf } from "./results.ts";
import { Session } from "./session.ts";
import { type Call, type Content, part, type Schemas, Transport } from "./transport.ts";

export interface ClientOptions {
  /** Default: SANDBOXRUN_URL. */
  url?: string;
  /** An API key, or a sandbox token. Default: SANDBOXRUN_API_KEY. */
  apiKey?: string;
}

interface Creating {
  name?: string;
  labels?: Record<string, string>;
  /** Aborting ends the run, or removes the session that is being made. */
  signal?: AbortSignal;
}

/** A run's spec, in which `env` and `files` may also be plain mappings. */
export interface RunOptions extends Omit<Schemas["RunSpec"], "code" | "env" | "files">, Creating, Listeners {
  env?: Schemas["RunSpec"]["env"] | Record<string, string>;
  files?: Schemas["RunSpec"]["files"] | Record<string, string | Uint8Array>;
}

export interface SessionOptions extends Omit<Schemas["SessionSpec"], "suspend">, Creating {
  /** A session, or what its `export` gave, whose files and shape the new one starts with. */
  source?: Session | Exclude<Content, string>;
}

function variable(name: string): string {
  return (globalThis as { process?: { env: Record<string, string | undefined> } }).process?.env[name] ?? "";
}

function fileOf([path, content]: [string, string | Uint8Array]): Schemas["InputFile"] {
  if (typeof content === "string") return { path, content };
  return { path, contentBase64: btoa(Array.from(content, (byte) => String.fromCharCode(byte)).join("")) };
}

function labelled(labels: Record<string, string> = {}): string[] {
  return Object.entries(labels).map((pair) => pair.join("="));
}

/** The client picks each name, so that it can look a run up whose answer was lost. */
function runCall(code: string | null, options: RunOptions) {
  const { name: chosen, labels, signal, onStdout: _out, onStderr: _err, env, files, ...spec } = options;
  const name = chosen ?? `run-${crypto.randomUUID()}`;
  const json: Schemas["RunSpec"] = {
    ...spec,
    code: code ?? undefined,
    env: !env || Array.isArray(env) ? env : Object.entries(env).map(([name, value]) => ({ name, value })),
    files: !files || Array.isArray(files) ? files : Object.entries(files).map(fileOf),
  };
  return { json, query: { name, label: labelled(labels) }, signal };
}

export class Client {
  readonly #transport: Transport;

  constructor({ url, apiKey }: ClientOptions = {}) {
    this.#transport = new Transport(url ?? variable("SANDBOXRUN_URL"), apiKey ?? variable("SANDBOXRUN_API_KEY"));
  }

  /** Run code, or with null a `command`, in a sandbox of its own, and wait for its ending. */
  async run(code: string | null, options: RunOptions = {}): Promise<RunResult> {
    const call = runCall(code, options);
    try {
      if (options.onStdout || options.onStderr) return await follow(this.#transport, "POST", "/runs", call, options);
      const run = await this.#create(call);
      return run.completionTime ? resultOf(run) : await this.waitForRun(run.id, options);
    } catch (error) {
      if (options.signal?.aborted) await this.cancelRun(call.query.name).catch(() => {});
      throw error;
    }
  }

  /** Start a run, and return without waiting for it. */
  submit(code: string | null, options: Omit<RunOptions, keyof Listeners> = {}): Promise<Schemas["Run"]> {
    const call = runCall(code, options);
    return this.#create({ ...call, query: { ...call.query, background: true } });
  }

  /** A run is never sent again after an outage, since it may have run and been deleted. */
  async #create(call: Call & { query: { name: string } }): Promise<Schemas["Run"]> {
    try {
      return await this.#transport.json("POST", "/runs", call);
    } catch (error) {
      if (!(error instanceof ClusterError)) throw error;
      return this.getRun(call.query.name).catch(() => Promise.reject(error));
    }
  }

  getRun(id: string): Promise<Schemas["Run"]> {
    return this.#transport.json("GET", `/runs/${part(id)}`);
  }

  /** Aborting the wait does not cancel the run. */
  async waitForRun(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<RunResult> {
    for (;;) {
      const run: Schemas["Run"] = await this.#transport.json("GET", `/runs/${part(id)}`, {
        query: { wait: 25 },
        signal,
      });
      if (run.completionTime) return resultOf(run);
    }
  }

  /** The key's runs, or those that match a label selector such as "team=a". */
  listRuns(selector?: string): AsyncGenerator<Schemas["Run"]> {
    return this.#transport.items("/runs", { selector });
  }

  async cancelRun(id: string): Promise<void> {
    await this.#transport.send("POST", `/runs/${part(id)}/cancel`);
  }

  async deleteRun(id: string): Promise<void> {
    await this.#transport.send("DELETE", `/runs/${part(id)}`);
  }

  /** A session that stays until it is deleted, idle or too old. `await using` deletes it at the block's end. */
  async createSession({ name, labels, signal, source, ...spec }: SessionOptions = {}): Promise<Session> {
    const query = { name, label: labelled(labels) };
    const [path, call] =
      !source || source instanceof Session
        ? ["/sessions", { json: spec, query: { ...query, source: source?.id } }]
        : ["/snapshots/restore", { content: source, query: { ...query, spec: JSON.stringify(spec) } }];
    const made: Schemas["Session"] = await this.#transport.json("POST", path, { ...call, signal });
    return new Session(this.#transport, made.id, made);
  }

  async getSession(id: string): Promise<Session> {
    return new Session(this.#transport, id, await this.#transport.json("GET", `/sessions/${part(id)}`));
  }

  /** A handle to a session, without a request. This is the way in for a sandbox token. */
  session(id: string): Session {
    return new Session(this.#transport, id);
  }

  async *listSessions(selector?: string): AsyncGenerator<Session> {
    for await (const each of this.#transport.items<Schemas["Session"]>("/sessions", { selector })) {
      yield new Session(this.#transport, each.id, each);
    }
  }
}
