// Drives two `hivebus mcp` processes with the official MCP SDK's client.
// Usage: node sdk-client.mjs NODE_MODULES HIVEBUS, in a folder with the checkouts `app` and `api`.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [modules, hivebus] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function start(cwd) {
  const client = new Client({ name: "sdk-client", version: "1" });
  await client.connect(new StdioClientTransport({ command: hivebus, args: ["mcp"], cwd }));
  await call(client, "who", {});
  return client;
}

// The last line of a result, which is JSON for all but an empty one.
async function call(client, name, args) {
  const { isError, content } = await client.callTool({ name, arguments: args });
  assert.ok(!isError, content[0].text);
  const last = content[0].text.split("\n").at(-1);
  return last.startsWith("{") ? JSON.parse(last) : last;
}

const app = await start("app");
const api = await start("api");
const { tools } = await app.listTools();
assert.deepEqual(tools.map((tool) => tool.name), ["who", "ask", "say", "read", "reply", "status"]);

const asking = call(app, "ask", { to: "agent/api", question: "Which port?", wait_seconds: 50 });
const question = await call(api, "read", { wait_seconds: 50 });
assert.deepEqual([question.from, question.says], ["agent/app", "Which port?"]);
await call(api, "reply", { id: question.id, text: "8080" });
const answer = await asking;
assert.deepEqual(
  [answer.says, answer.trust_class, answer.binding],
  ["8080", "model_inferred", "git_dir_inode"],
);

const { stored } = await call(api, "say", { to: "agent/app", text: "It moved to 9090." });
const message = await call(app, "read", {});
assert.deepEqual([message.id, message.says], [stored, "It moved to 9090."]);
assert.equal(message.signer, answer.signer);
assert.equal(await call(app, "read", {}), "No unread mail for agent/app.");

await Promise.all([app.close(), api.close()]);
console.log("done");
