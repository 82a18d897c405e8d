// A server and a client on the dual-era TypeScript SDK.
// Usage: typescript2.mjs stdio | http ADDR | client < JOB
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, ResourceTemplate, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { addFeatures, capabilities, confirmation, drive, listen, sampling, sessions, text, verdict } from "./common.mjs";

const info = { name: "typescript2", version: "1.0.0" };

const newServer = () =>
  addFeatures(new McpServer(info), {
    ResourceTemplate,
    promptArguments: z.object,
    announce: () => stateless.notify.toolsChanged(),
    progress: ({ mcpReq }) => ({ progressToken: mcpReq._meta?.progressToken, notify: mcpReq.notify }),
    deleteRepo({ name }, { mcpReq }) {
      const answer = mcpReq.inputResponses?.confirm;
      return answer ? verdict(answer) : inputRequired({ inputRequests: { confirm: inputRequired.elicit(confirmation(name)) } });
    },
    summarize(args, { mcpReq }) {
      const answer = mcpReq.inputResponses?.summary;
      return answer ? text(answer.content.text) : inputRequired({ inputRequests: { summary: inputRequired.createMessage(sampling(args.text)) } });
    },
  });

const stateless = createMcpHandler(newServer);

const roles = {
  stdio: () => serveStdio(newServer),
  http: (addr) =>
    listen(addr, {
      "/mcp": toNodeHandler(stateless),
      "/session": sessions(NodeStreamableHTTPServerTransport, newServer),
    }),
  client: () =>
    drive({
      HTTP: StreamableHTTPClientTransport,
      SSE: SSEClientTransport,
      Stdio: StdioClientTransport,
      client(job, { elicit, sample, progress, change }) {
        const client = new Client(info, { capabilities, versionNegotiation: { mode: job.legacy ? "legacy" : "auto" } });
        client.setRequestHandler("elicitation/create", elicit);
        client.setRequestHandler("sampling/createMessage", sample);
        client.setNotificationHandler("notifications/progress", progress);
        client.setNotificationHandler("notifications/tools/list_changed", change);
        return client;
      },
    }),
};
await roles[process.argv[2]](process.argv[3]);
