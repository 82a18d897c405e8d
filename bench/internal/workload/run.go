package workload

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// InFlight is how many calls are outstanding at once, unless a row says otherwise.
const InFlight = 16

// ListsPerTurn is how many reads of a cached list are timed as one, since reading the clock
// would otherwise be a good part of the figure.
const ListsPerTurn = 100

// Tally describes one timed run of calls.
type Tally struct {
	Calls       int
	Nanoseconds int64
	P50, P99    int64   // nanoseconds
	Allocations float64 // per call; known only for a client
}

// Run has each worker repeat call for d, and at least once. No two workers ever get turns
// that are equal modulo workers, so an input chosen by turn needs no lock.
func Run(d time.Duration, workers int, call func(turn int) error) (Tally, error) {
	latencies := make([][]time.Duration, workers)
	start := time.Now()
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			for turn, before := worker, time.Since(start); ; turn += workers {
				if err := call(turn); err != nil {
					return err
				}
				after := time.Since(start)
				latencies[worker] = append(latencies[worker], after-before)
				if before = after; after >= d {
					return nil
				}
			}
		})
	}
	if err := group.Wait(); err != nil {
		return Tally{}, err
	}
	elapsed := time.Since(start)
	return summarize(slices.Concat(latencies...), elapsed), nil
}

// summarize takes percentiles from an even sample, because sorting every latency would show
// in the CPU time of a fast client.
func summarize(latencies []time.Duration, elapsed time.Duration) Tally {
	var sample []time.Duration
	for chunk := range slices.Chunk(latencies, 1+len(latencies)/4096) {
		sample = append(sample, chunk[0])
	}
	slices.Sort(sample)
	return Tally{
		Calls:       len(latencies),
		Nanoseconds: int64(elapsed),
		P50:         int64(sample[len(sample)/2]),
		P99:         int64(sample[len(sample)*99/100]),
	}
}
