// Package dariserver has the benchmark's tools on Dari.
package dariserver

import (
	"context"

	"github.com/dari-mcp/dari/bench/internal/workload"
	"github.com/dari-mcp/dari/server"
)

// AddTools adds add, price_order, echo and that many copies of price_order.
func AddTools(s *server.Server, fillers int) {
	server.AddTool(s, server.Tool{Name: "add", Description: workload.AddDescription}, add)
	server.AddTool(s, server.Tool{Name: "price_order", Description: workload.PriceDescription}, price)
	server.AddTool(s, server.Tool{Name: "echo", Description: workload.EchoDescription}, echo)
	for i := range fillers {
		server.AddTool(s, server.Tool{Name: workload.FillerName(i), Description: workload.PriceDescription}, price)
	}
}

func add(_ context.Context, in workload.Addends) (workload.Sum, error) { return workload.Add(in), nil }

func price(_ context.Context, in workload.Order) (workload.Invoice, error) {
	return workload.Price(in), nil
}

func echo(_ context.Context, in workload.Text) (string, error) { return in.Text, nil }
