package workload

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"time"
)

// Options is the command line that every contestant accepts.
type Options struct {
	HTTP       string
	Fillers    int
	Extras     bool
	SSE        bool
	Legacy     bool
	NoCache    bool
	Upstream   string
	ClientMode bool
}

// Main parses the command line and runs a contestant.
func Main(run func(context.Context, Options) error) {
	var o Options
	flag.StringVar(&o.HTTP, "http", "", "serve HTTP on this `address` in place of stdio")
	flag.IntVar(&o.Fillers, "fillers", Fillers, "how many copies of price_order to add")
	flag.BoolVar(&o.Extras, "extras", false, "add the tools add_slowly, raw_order, image and touch")
	flag.BoolVar(&o.SSE, "sse", false, "answer with event streams")
	flag.BoolVar(&o.Legacy, "legacy", false, "use the fastest set-up for handshake-era clients")
	flag.BoolVar(&o.NoCache, "no-cache", false, "leave out the SDK's optional schema cache")
	flag.StringVar(&o.Upstream, "upstream", "", "the `URL` to call or forward to")
	flag.BoolVar(&o.ClientMode, "client", false, "act as a client: of -upstream, or else in process")
	flag.Parse()
	if err := run(context.Background(), o); err != nil {
		log.Fatal(err)
	}
}

// Listen serves handler at /mcp.
func (o Options) Listen(handler http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("/mcp", handler)
	return http.ListenAndServe(o.HTTP, mux)
}

// Transport keeps a connection open for each call in flight; Go's default keeps two.
func Transport() *http.Transport { return &http.Transport{MaxIdleConnsPerHost: 4 * InFlight} }

// DriveAdd is Drive with checked calls of the add tool.
func (o Options) DriveAdd(add func(Addends) (Sum, error)) error {
	workers := InFlight
	if o.Upstream == "" {
		workers = 1 // an in-process call never waits, so more would only queue
	}
	return Drive(workers, func(turn int) error {
		in := Addends{A: int64(turn), B: int64(turn * 7919 % 100_003)}
		got, err := add(in)
		if err == nil && got != Add(in) {
			return fmt.Errorf("add(%v) = %v", in, got)
		}
		return err
	})
}

// Drive runs call for each duration that arrives as a line on stdin, and prints a Tally.
func Drive(workers int, call func(turn int) error) error {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		d, err := time.ParseDuration(lines.Text())
		if err != nil {
			return err
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		tally, err := Run(d, workers, call)
		if err != nil {
			return err
		}
		runtime.ReadMemStats(&after)
		tally.Allocations = float64(after.Mallocs-before.Mallocs) / float64(tally.Calls)
		if err := json.NewEncoder(os.Stdout).Encode(tally); err != nil {
			return err
		}
	}
	return lines.Err()
}

// SumOf reads add's structured content as the peers' clients return it, without the cost of
// encoding it again.
func SumOf(structured any) (Sum, error) {
	object, _ := structured.(map[string]any)
	switch sum := object["sum"].(type) {
	case float64:
		return Sum{Sum: int64(sum)}, nil
	case json.Number:
		n, err := sum.Int64()
		return Sum{Sum: n}, err
	}
	return Sum{}, fmt.Errorf("no sum in %#v", structured)
}
