import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import { Client, ClusterError, NotStartedError, PermissionDeniedError, SandboxLostError } from "../src/index.ts";

type Step = (response: ServerResponse) => unknown;
const RUN = { id: "a", startTime: "then", completionTime: "now", reason: "Completed", stdout: "42\n" };
const END = `event: end\ndata: {"reason": "Completed"}\n\n`;

function json(status: number, body: object, headers = {}): Step {
  return (response) => response.writeHead(status, headers).end(JSON.stringify(body));
}

const drop: Step = (response) => response.destroy();

/** A server that answers each request with the next step. */
async function scripted(context: TestContext, ...steps: Step[]) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    requests.push(request);
    request.resume().on("end", () => steps.shift()?.(response));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  context.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { client: new Client({ url, apiKey: "key\n" }), requests };
}

test("a run whose answer is lost is looked up, and never sent again", async (context) => {
  const absent = json(404, { code: "NotFound", message: "" });
  const { client, requests } = await scripted(context, drop, json(503, {}), json(200, RUN), drop, absent);
  assert.equal((await client.run("print(42)")).stdout, "42\n");
  await assert.rejects(client.run("print(42)"), ClusterError);
  assert.equal(requests.map((each) => each.method).join(), "POST,GET,GET,POST,GET");
});

test("code in a session is never sent twice", async (context) => {
  const { client, requests } = await scripted(context, json(200, RUN), drop, json(200, RUN));
  await client.getRun("a");
  await assert.rejects(client.session("a").exec("true"), ClusterError);
  assert.equal(requests.length, 2);
});

test("a rate limit is waited for, and the limit of sandboxes is not", async (context) => {
  const limit = (code: string) => json(429, { code, message: "" }, { "retry-after": "1" });
  const { client } = await scripted(context, limit("TooManyRequests"), limit("TooManySandboxes"));
  const began = Date.now();
  await assert.rejects(client.createSession(), { name: "NotStartedError", code: "TooManySandboxes" });
  assert.ok(Date.now() - began >= 990);
});

test("events are read however they are cut, and bytes are exact", async (context) => {
  const stream = `:\n\nevent: stdout\ndata: {"text": "é"}\n\nevent: stdout\ndata: {"text": "?", "base64": "/w=="}\n\n${END}`;
  const { client } = await scripted(context, async (response) => {
    for (const byte of Buffer.from(stream)) await new Promise((done) => response.write(Buffer.of(byte), done));
  });
  assert.deepEqual([...(await client.session("a").run("")).stdoutData], [0xc3, 0xa9, 0xff]);
});

test("a stream that breaks off, or ends in an error, gives no result", async (context) => {
  const refusal = `event: error\ndata: {"code": "Unauthorized", "message": "Removed.", "status": 401}\n\n`;
  const { client } = await scripted(
    context,
    (each) => each.end(":\n\n"),
    (each) => each.end(refusal),
  );
  await assert.rejects(client.session("a").exec("true"), SandboxLostError);
  await assert.rejects(client.session("a").exec("true"), PermissionDeniedError);
});

test("a run that never started is an error, and failed code is a result", async (context) => {
  const rejected = json(200, { id: "a", completionTime: "now", reason: "Rejected" });
  const { client } = await scripted(context, rejected, json(200, { ...RUN, reason: "NonZeroExit" }));
  await assert.rejects(client.run(""), NotStartedError);
  assert.equal((await client.run("")).ok, false);
});

test("aborting a run cancels it", async (context) => {
  const controller = new AbortController();
  const { client, requests } = await scripted(context, () => controller.abort(), json(204, {}));
  await assert.rejects(client.run("", { name: "a", signal: controller.signal }), { name: "AbortError" });
  assert.equal(requests[1]?.url, "/v1/runs/a/cancel");
});

test("a list follows its pages, and a name stays one part of the path", async (context) => {
  const pages = [json(200, { items: [RUN], next: "b&c" }), json(200, { items: [RUN] }), json(200, RUN)];
  const { client, requests } = await scripted(context, ...pages);
  for await (const run of client.listRuns()) assert.equal(run.id, "a");
  await client.getRun("../key");
  assert.deepEqual(
    requests.map((each) => each.url),
    ["/v1/runs", "/v1/runs?cursor=b%26c", "/v1/runs/..%2Fkey"],
  );
  assert.throws(() => client.session(".."), /not a name/);
});
