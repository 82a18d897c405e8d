// The benchmark's server on the TypeScript SDK, in its fastest set-up. Schemas are built once.
// The SDK builds a server for every modern HTTP request, so that one gets only the tool that
// the request names. Handshake-era clients get one long-lived session.
const { McpServer, createMcpHandler, fromJsonSchema } = require("@modelcontextprotocol/server");
const z = require("zod/v4");

const argv = process.argv.slice(2);
const has = (flag) => argv.includes(flag);
const valueOf = (flag) => argv[argv.indexOf(flag) + 1];

const text = (text) => ({ content: [{ type: "text", text }] });
const structured = (value) => ({ ...text(JSON.stringify(value)), structuredContent: value });

function price({ items }) {
  const lines = items.map(({ sku, quantity, cents }) => ({ sku, cents: quantity * cents }));
  return { total: lines.reduce((total, line) => total + line.cents, 0), lines };
}

const add = {
  description: "Add two integers.",
  inputSchema: z.object({ a: z.int(), b: z.int() }),
  outputSchema: z.object({ sum: z.int() }),
};
const order = {
  description: "Price an order.",
  inputSchema: z.object({
    customer: z.string(),
    items: z.array(z.object({ sku: z.string(), quantity: z.int(), cents: z.int(), tags: z.array(z.string()) })),
  }),
  outputSchema: z.object({ total: z.int(), lines: z.array(z.object({ sku: z.string(), cents: z.int() })) }),
};
const echo = { description: "Return the text.", inputSchema: z.object({ text: z.string() }) };

const tools = new Map([
  ["add", [add, ({ a, b }) => structured({ sum: a + b })]],
  ["price_order", [order, (input) => structured(price(input))]],
  ["echo", [echo, (input) => text(input.text)]],
]);
for (let i = 0; i < 200; i++) {
  tools.set(`filler_${String(i).padStart(3, "0")}`, tools.get("price_order"));
}
if (has("-extras")) {
  tools.set("add_slowly", [add, addSlowly]);
  const inputSchema = fromJsonSchema(z.toJSONSchema(order.inputSchema));
  tools.set("raw_order", [{ inputSchema }, (input) => text(String(price(input).total))]);
}

async function addSlowly({ a, b }, { mcpReq }) {
  for (let progress = 1; progress <= 10; progress++) {
    const params = { progressToken: mcpReq._meta.progressToken, progress, total: 10 };
    await mcpReq.notify({ method: "notifications/progress", params });
  }
  return structured({ sum: a + b });
}

function newServer(only) {
  const server = new McpServer({ name: "bench", version: "1.0.0" });
  for (const name of tools.has(only) ? [only] : tools.keys()) {
    server.registerTool(name, ...tools.get(name));
  }
  return server;
}

async function httpHandler() {
  const { NodeStreamableHTTPServerTransport, toNodeHandler } = require("@modelcontextprotocol/node");
  if (!has("-legacy")) {
    const factory = ({ requestInfo }) => newServer(requestInfo.headers.get("mcp-name"));
    return toNodeHandler(createMcpHandler(factory, { responseMode: has("-sse") ? "sse" : "auto" }));
  }
  const sessionIdGenerator = () => crypto.randomUUID();
  const transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator, enableJsonResponse: true });
  await newServer().connect(transport);
  return (req, res) => transport.handleRequest(req, res);
}

if (has("--http")) {
  const [host, port] = valueOf("--http").split(":");
  // The driver's connections are idle while the other contestants take their turns.
  httpHandler().then((handler) => require("node:http").createServer({ keepAliveTimeout: 0 }, handler).listen(port, host));
} else {
  process.stdout.setMaxListeners(0); // each blocked write adds listeners, and Node warns at 11
  require("@modelcontextprotocol/server/stdio").serveStdio(() => newServer());
}
