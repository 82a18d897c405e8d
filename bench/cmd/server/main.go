// Command server is the benchmark's server on Dari, with default settings.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/dari-mcp/dari/bench/internal/dariserver"
	"github.com/dari-mcp/dari/bench/internal/workload"
	"github.com/dari-mcp/dari/server"
)

func main() {
	addr := flag.String("http", "", "serve /mcp on this `address` in place of stdio")
	flag.Parse()

	s := server.New(server.Config{Name: "bench", Version: "1.0.0"})
	dariserver.AddTools(s, workload.Fillers)
	var err error
	if *addr != "" {
		err = s.ListenAndServe(context.Background(), *addr)
	} else {
		err = s.ServeStdio(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}
