// A user's program. It imports the packed client, and prints a plot in base64.
import assert from "node:assert/strict";
import { Client, NotFoundError, NotStartedError, PermissionDeniedError } from "sandboxrun";

const client = new Client();
const files = { "in.bin": Uint8Array.of(255) };
const once = await client.run("cp in.bin out; echo $A", { language: "shell", env: { A: "b" }, files, outputs: ["out"] });
assert.deepEqual([once.ok, once.stdout, once.outputs.get("out")], [true, "b\n", Uint8Array.of(255)]);
await assert.rejects(client.run("", { language: "cobol" }), NotStartedError);

await using box = await client.createSession({ labels: { from: "ts" }, network: { mode: "Loopback" } });
await box.write("sales.csv", new Blob(["region,amount\na,1\nb,2\n"]).stream());
await box.run("import pandas as pd; sales = pd.read_csv('sales.csv')");
const plot = await box.run("sales.plot(); int(sales.amount.sum())", { display: true });
assert.equal(plot.value, "3");

let streamed = "";
const failed = await box.exec("echo out; echo err >&2; exit 2", { onStdout: (text) => (streamed += text) });
assert.deepEqual([streamed, failed.stdout, failed.stderr, failed.exitCode], ["out\n", "", "err\n", 2]);
const cat = await box.spawn(["cat"]);
await cat.send("in", { close: true });
assert.equal((await cat.wait()).stdout, "in");
const terminal = await box.terminal({ onData: () => {} });
terminal.write("exit 4\n");
assert.equal((await terminal.ended).exitCode, 4);

const guest = new Client({ apiKey: await box.token(["read"]) }).session(box.id);
assert.deepEqual((await guest.listFiles()).map((each) => each.path), ["sales.csv"]);
await assert.rejects(guest.exec("true"), PermissionDeniedError);
await assert.rejects(guest.read("absent"), NotFoundError);
assert.match((await box.publishPort(8000)).link, /^http:\/\/8000-\w+\.localhost:\d+\/\?sandboxrun_token=/);
{
  await using copy = await client.createSession({ source: await box.export() });
  assert.match(await copy.readText("sales.csv"), /^region/);
}
for await (const each of client.listSessions("from=ts")) assert.equal(each.id, box.id);
console.log(Buffer.from(plot.figures[0] ?? []).toString("base64"));
