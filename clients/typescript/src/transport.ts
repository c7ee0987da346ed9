import { createParser } from "eventsource-parser";
import * as errors from "./errors.ts";
import type { components } from "./schema.ts";

export type Schemas = components["schemas"];
export type Content = string | Uint8Array | Blob | ReadableStream<Uint8Array>;
type Query = Record<string, string | number | boolean | string[] | undefined>;

export interface Call {
  query?: Query;
  json?: unknown;
  content?: Content;
  signal?: AbortSignal;
}

const PATIENCE_MS = 60_000;
const OUTAGE_STATUSES = [502, 503, 504];
const BY_STATUS: Record<number, typeof errors.SandboxError> = {
  401: errors.PermissionDeniedError,
  403: errors.PermissionDeniedError,
  404: errors.NotFoundError,
  409: errors.NotStartedError,
  410: errors.SandboxLostError,
  429: errors.NotStartedError,
};
const BY_CODE: Record<string, typeof errors.SandboxError> = {
  AlreadyExists: errors.InvalidRequestError,
  Conflict: errors.InvalidRequestError,
  TransferFailed: errors.TransferError,
  SnapshotFailed: errors.TransferError,
};

function errorOf({ code, message, status }: Schemas["Error"]): errors.SandboxError {
  const kind = BY_CODE[code] ?? BY_STATUS[status] ?? (status >= 500 ? errors.ClusterError : errors.InvalidRequestError);
  return new kind(code, message);
}

function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
}

/** A name as one part of a path. A URL would resolve dots, however they are written. */
export function part(name: string): string {
  if (/^\.*$/.test(name)) throw new errors.InvalidRequestError("Invalid", `"${name}" is not a name.`);
  return encodeURIComponent(name);
}

export class Transport {
  readonly #base: string;
  readonly #credential: string;
  #wasReached = false;

  constructor(url: string, credential: string) {
    this.#base = url.trim().replace(/\/+$/, "");
    this.#credential = credential.trim();
    if (!/^https?:\/\/[^/]/.test(this.#base)) {
      throw new errors.ClusterError("NoCluster", "Set SANDBOXRUN_URL, or url, to the gateway's https:// URL.");
    }
    if (!/^[-.\w]+$/.test(this.#credential)) {
      throw new errors.PermissionDeniedError("Unauthorized", "Set SANDBOXRUN_API_KEY, or apiKey, to an API key.");
    }
  }

  #url(path: string, query: Query = {}): string {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      [value ?? []].flat().map((each) => [name, `${each}`]),
    );
    return `${this.#base}/v1${path}${pairs.length > 0 ? "?" : ""}${new URLSearchParams(pairs)}`;
  }

  /** A request is sent again only if it was turned away, or if a second one can do no harm. */
  async send(method: string, path: string, call: Call = {}, accept = "application/json"): Promise<Response> {
    const headers = new Headers({ authorization: `Bearer ${this.#credential}`, accept });
    const body = (call.json === undefined ? call.content : JSON.stringify(call.json)) as BodyInit | undefined;
    const request = { method, headers, body, signal: call.signal, duplex: "half" };
    const isRepeatable = method === "GET";
    let deadline: number | undefined;
    for (let delay = 100; ; delay = Math.min(2 * delay, 2000)) {
      let failure: errors.SandboxError;
      let mayRepeat: boolean;
      let asked = 0;
      try {
        const response = await fetch(this.#url(path, call.query), request);
        this.#wasReached = true;
        if (response.ok) return response;
        const foreign = { code: "Unreachable", message: `${this.#base} answered with status ${response.status}.` };
        const answer = await response.json().catch(() => undefined);
        failure = answer?.code ? errorOf({ ...answer, status: response.status }) : errorOf({ ...foreign, status: 502 });
        asked = 1000 * Number(response.headers.get("retry-after"));
        mayRepeat = failure.code === "TooManyRequests" || (isRepeatable && OUTAGE_STATUSES.includes(response.status));
      } catch (error) {
        call.signal?.throwIfAborted();
        const cause = ((error as Error).cause ?? error) as Error;
        failure = new errors.ClusterError(
          "Unreachable",
          `Cannot reach the gateway at ${this.#base}: ${cause.message}.`,
        );
        // A gateway that never answered probably has another URL, unless it took the request and then went.
        this.#wasReached ||= /^(UND_ERR_SOCKET|ECONNRESET)/.test(`${(cause as { code?: string }).code}`);
        mayRepeat = isRepeatable && this.#wasReached;
      }
      deadline ??= Date.now() + PATIENCE_MS;
      const wait = Math.max(delay, asked || 0);
      if (!mayRepeat || body instanceof ReadableStream || Date.now() + wait > deadline) throw failure;
      await pause(wait, call.signal);
    }
  }

  async json<Answer>(method: string, path: string, call?: Call): Promise<Answer> {
    return (await this.send(method, path, call)).json();
  }

  /** Passes each event on, and returns the data of the last. A slow listener slows the sandbox down. */
  async events<Ending>(
    method: string,
    path: string,
    call: Call,
    listen: (name: string, chunk: Schemas["Chunk"]) => unknown,
  ): Promise<Ending> {
    const reader = (await this.send(method, path, call, "text/event-stream")).body?.getReader();
    const arrived: { event?: string; data: string }[] = [];
    const parser = createParser({ onEvent: (event) => arrived.push(event) });
    const decoder = new TextDecoder();
    try {
      for (;;) {
        const piece = await reader?.read().catch(() => undefined);
        call.signal?.throwIfAborted();
        if (!piece?.value) throw new errors.SandboxLostError("ConnectionLost", "The connection broke off.");
        parser.feed(decoder.decode(piece.value, { stream: true }));
        for (const { event = "", data } of arrived.splice(0)) {
          if (event === "end") return JSON.parse(data);
          if (event === "error") throw errorOf(JSON.parse(data));
          await listen(event, JSON.parse(data));
        }
      }
    } finally {
      reader?.cancel().catch(() => {});
    }
  }

  async *items<Item>(path: string, query: Query): AsyncGenerator<Item> {
    let cursor: string | undefined;
    do {
      const page: { items: Item[]; next?: string } = await this.json("GET", path, { query: { ...query, cursor } });
      yield* page.items;
      cursor = page.next;
    } while (cursor);
  }

  webSocket(path: string, query: Query): WebSocket {
    return new WebSocket(this.#url(path, query).replace(/^http/, "ws"), ["sandboxrun", `bearer.${this.#credential}`]);
  }
}
