// Command floor does the least that a Go program can do in each role, and parses no JSON: a
// server with a fixed answer, a client with a fixed request, and a reverse proxy.
package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"github.com/dari-mcp/dari/bench/internal/workload"
)

func main() { workload.Main(run) }

func run(_ context.Context, o workload.Options) error {
	switch {
	case o.ClientMode:
		client := &http.Client{Transport: workload.Transport()}
		return workload.Drive(workload.InFlight, func(int) error { return post(client, o.Upstream) })
	case o.Upstream != "":
		return proxy(o)
	case o.HTTP != "":
		return o.Listen(http.HandlerFunc(serve))
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		fmt.Println(workload.FloorAnswer)
	}
	return lines.Err()
}

func serve(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	if r.Header.Get("Mcp-Method") != "subscriptions/listen" {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, workload.FloorAnswer) // the driver notices a lost answer
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, `data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged"}`+"\n\n") // Flush reports it
	if http.NewResponseController(w).Flush() == nil {
		<-r.Context().Done()
	}
}

func proxy(o workload.Options) error {
	target, err := url.Parse(o.Upstream)
	if err != nil {
		return err
	}
	target.Path = "" // requests already carry it
	return o.Listen(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: workload.Transport(),
	})
}

const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"add","arguments":{"a":1,"b":2},` +
	`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`

func post(client *http.Client, endpoint string) error {
	req, err := http.NewRequestWithContext(context.Background(), http.MethodPost, endpoint, strings.NewReader(request))
	if err != nil {
		return err
	}
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"add"},
	}
	res, err := client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err == nil && !bytes.Contains(body, []byte(`{"sum":3}`)) {
		return fmt.Errorf("wrong answer: %s", body)
	}
	return err
}
