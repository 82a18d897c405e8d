package redisstore_test

import (
	"context"
	"log"
	"os"

	"github.com/dari-mcp/dari/server"
	"github.com/dari-mcp/dari/store/redisstore"
)

// Every replica runs this, with the same DARI_STATE_KEYS in its environment.
func ExampleOpen() {
	ctx := context.Background()
	shared, err := redisstore.Open(ctx, os.Getenv("REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer shared.Close()
	s := server.New(server.Config{Name: "Repotools", Store: shared})

	if err := s.ListenAndServe(ctx, "localhost:8080"); err != nil {
		log.Print(err)
	}
}
