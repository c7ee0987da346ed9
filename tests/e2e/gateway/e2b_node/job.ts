// A whole job with E2B's TypeScript packages.
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { CommandExitError, NotFoundError } from "e2b";

const box = await Sandbox.create({ metadata: { job: "node" }, envs: { GREETING: "hello" } });
const [found] = await Sandbox.list({ query: { metadata: { job: "node" } } }).nextItems();
const again = await Sandbox.connect(found.sandboxId);
assert.equal((await again.commands.run("echo $GREETING")).stdout, "hello\n");
await assert.rejects(box.commands.run("exit 3"), CommandExitError);

const event = Promise.withResolvers<string>();
const watch = await box.files.watchDir(".", (change) => event.resolve(change.name));
await box.files.write([{ path: "é.csv", data: "n\n40\n2\n" }]);
assert.equal(await event.promise, "é.csv");
await watch.stop();
assert.equal(await box.files.read("é.csv"), "n\n40\n2\n");
await assert.rejects(box.files.read("absent"), NotFoundError);

let shown = "";
const shell = await box.pty.create({ rows: 30, cols: 100, onData: (data) => void (shown += Buffer.from(data)) });
await box.pty.sendInput(shell.pid, Buffer.from("stty size; exit\n"));
await shell.wait();
assert.match(shown, /30 100/);

const table = await box.runCode("import pandas; table = pandas.read_csv('é.csv'); table");
assert.deepEqual(table.results[0].data, { n: [40, 2] });
assert.equal((await box.runCode("table", { context: await box.createCodeContext() })).error?.name, "NameError");
await box.setTimeout(60_000);
await box.kill();
assert.equal(await box.isRunning(), false);
console.log("done");
