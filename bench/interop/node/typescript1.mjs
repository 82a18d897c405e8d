// A server and a client on the legacy TypeScript SDK.
// Usage: typescript1.mjs stdio | http ADDR | client < JOB
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer, ResourceTemplate } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ProgressNotificationSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { addFeatures, capabilities, confirmation, drive, listen, sampling, sessions, text, verdict } from "./common.mjs";

const info = { name: "typescript1", version: "1.0.0" };

function newServer() {
  const mcp = new McpServer(info);
  const during = (extra) => ({ relatedRequestId: extra.requestId });
  return addFeatures(mcp, {
    ResourceTemplate,
    promptArguments: (shape) => shape,
    progress: (extra) => ({ progressToken: extra._meta?.progressToken, notify: extra.sendNotification }),
    deleteRepo: async ({ name }, extra) => verdict(await mcp.server.elicitInput(confirmation(name), during(extra))),
    summarize: async (args, extra) => text((await mcp.server.createMessage(sampling(args.text), during(extra))).content.text),
  });
}

function serveHTTP(addr) {
  const streamable = sessions(StreamableHTTPServerTransport, newServer);
  const streams = new Map();
  listen(addr, {
    "/mcp": streamable,
    "/session": streamable,
    "/sse"(req, res) {
      if (req.method !== "GET") return res.writeHead(405).end();
      const transport = new SSEServerTransport("/message", res);
      streams.set(transport.sessionId, transport);
      return newServer().connect(transport);
    },
    "/message"(req, res) {
      const transport = streams.get(new URL(req.url, `http://${addr}`).searchParams.get("sessionId"));
      return transport ? transport.handlePostMessage(req, res) : res.writeHead(404).end();
    },
  });
}

const roles = {
  stdio: () => newServer().connect(new StdioServerTransport()),
  http: serveHTTP,
  client: () =>
    drive({
      HTTP: StreamableHTTPClientTransport,
      SSE: SSEClientTransport,
      Stdio: StdioClientTransport,
      client(_, { elicit, sample, progress, change }) {
        const client = new Client(info, { capabilities });
        client.setRequestHandler(ElicitRequestSchema, elicit);
        client.setRequestHandler(CreateMessageRequestSchema, sample);
        client.setNotificationHandler(ProgressNotificationSchema, progress);
        client.setNotificationHandler(ToolListChangedNotificationSchema, change);
        return client;
      },
    }),
};
await roles[process.argv[2]](process.argv[3]);
