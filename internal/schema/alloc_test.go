//go:build !race

package schema_test

import "testing"

func TestAllocations(t *testing.T) {
	for _, w := range workloads(t) {
		if got := testing.AllocsPerRun(10, func() { wantError(t, w.run(), "") }); got > w.allocations {
			t.Errorf("%s allocates %v times, want at most %v", w.name, got, w.allocations)
		}
	}
}
