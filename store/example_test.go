package store_test

import (
	"context"
	"fmt"
	"time"

	"github.com/dari-mcp/dari/store"
)

func ExampleNewMemory() {
	s := store.NewMemory(store.MemoryConfig{})
	for _, worker := range []string{"first", "second"} {
		holder, err := s.Claim(context.Background(), "job", []byte(worker), time.Minute)
		fmt.Printf("%s: %q %v\n", worker, holder, err)
	}
	// Output:
	// first: "" <nil>
	// second: "first" <nil>
}
