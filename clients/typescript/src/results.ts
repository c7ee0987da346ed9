import { NotStartedError, SandboxLostError } from "./errors.ts";
import type { Call, Schemas, Transport } from "./transport.ts";

type Ending = Schemas["Run"] | Schemas["Result"];
type Listener = (text: string, bytes: Uint8Array) => unknown;

export interface Listeners {
  /** Gets the output as it comes, which the result then lacks. A returned promise is awaited. */
  onStdout?: Listener;
  onStderr?: Listener;
}

/** The ending of code that did start. `id` and `cases` are there only for a run outside a session. */
export type RunResult = Omit<Partial<Schemas["Run"]> & Partial<Schemas["Result"]>, "outputs" | "figures"> & {
  /** True if the code exited with 0. */
  ok: boolean;
  reason: string;
  message: string;
  stdout: string;
  stderr: string;
  stdoutData: Uint8Array;
  stderrData: Uint8Array;
  /** By path. The content is null for a file that did not fit. */
  outputs: Map<string, Uint8Array | null>;
  /** Each is a PNG, or null if it did not fit. */
  figures: (Uint8Array | null)[];
};

// Without a listener, code that prints without end must not fill the caller's memory.
const MAX_KEPT_BYTES = 64 * 2 ** 20;
const STREAMS = ["stdout", "stderr"] as const;

function bytesOf(text = "", base64?: string): Uint8Array {
  return base64 ? Uint8Array.from(atob(base64), (each) => each.charCodeAt(0)) : new TextEncoder().encode(text);
}

function contentOf(file: Schemas["OutputFile"]): Uint8Array | null {
  return file.omitted ? null : bytesOf(file.content, file.contentBase64);
}

export function resultOf(ending: Ending): RunResult {
  const { reason = "", message = "", stdout = "", stderr = "" } = ending;
  if ("id" in ending && !ending.startTime) throw new NotStartedError(reason, message);
  if (reason === "SandboxLost") throw new SandboxLostError(reason, message);
  return {
    ...ending,
    ...{ ok: reason === "Completed", reason, message, stdout, stderr },
    stdoutData: bytesOf(stdout, ending.stdoutBase64),
    stderrData: bytesOf(stderr, ending.stderrBase64),
    outputs: new Map(ending.outputs?.map((file) => [file.path, contentOf(file)])),
    figures: ending.figures?.map(contentOf) ?? [],
  };
}

/** Streams a call, and keeps the output that has no listener. */
export async function follow(transport: Transport, method: string, path: string, call: Call, listeners: Listeners) {
  const streams = {
    stdout: { listener: listeners.onStdout, pieces: [] as Uint8Array[], size: 0 },
    stderr: { listener: listeners.onStderr, pieces: [] as Uint8Array[], size: 0 },
  };
  const ending = await transport.events<Ending>(method, path, call, (name, chunk) => {
    if (name !== "stdout" && name !== "stderr") return;
    const [stream, bytes] = [streams[name], bytesOf(chunk.text, chunk.base64)];
    if (stream.listener) return stream.listener(chunk.text, bytes);
    stream.size += bytes.length;
    if (stream.size <= MAX_KEPT_BYTES) stream.pieces.push(bytes);
  });
  const result = resultOf(ending);
  for (const name of STREAMS) {
    const { pieces, size } = streams[name];
    if (size === 0) continue;
    result[`${name}Data`] = new Uint8Array(await new Blob(pieces as BlobPart[]).arrayBuffer());
    result[name] = new TextDecoder("utf-8", { ignoreBOM: true }).decode(result[`${name}Data`]);
    result[`${name}Truncated`] ||= size > MAX_KEPT_BYTES;
  }
  return result;
}
