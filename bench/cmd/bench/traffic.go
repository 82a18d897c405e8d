package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/dari-mcp/dari/bench/internal/workload"
)

// A call is one request and the test of its answer.
type call struct {
	method, tool string
	arguments    []byte
	meta         string // further members of _meta, each after a comma
	params       string // further members of params, each after a comma
	confirmed    *call  // the second round, if the tool asks for confirmation
	notices      int    // how many notifications come before the result
	check        func(result) error
}

// A load makes the i-th of the varied calls of a workload, the same for every contestant.
type load func(r *rand.Rand, i int) call

func toolCall[In any](tool string, in In, check func(result) error) call {
	arguments, err := json.Marshal(in)
	if err != nil {
		panic(err) // the inputs are plain structs
	}
	return call{method: "tools/call", tool: tool, arguments: arguments, check: check}
}

// named sends the calls of a load to another tool of the same shape.
func (l load) named(tool string) load {
	return func(r *rand.Rand, i int) call {
		c := l(r, i)
		c.tool = tool
		return c
	}
}

var adds load = func(r *rand.Rand, _ int) call {
	in := workload.Addends{A: r.Int64N(2_000_000) - 1_000_000, B: r.Int64N(1_000_000)}
	return toolCall("add", in, structured(workload.Add(in)))
}

var orders load = func(r *rand.Rand, _ int) call {
	in := newOrder(r)
	return toolCall("price_order", in, structured(workload.Price(in)))
}

func rawOrders(r *rand.Rand, _ int) call {
	in := newOrder(r)
	return toolCall("raw_order", in, text(strconv.FormatInt(workload.Price(in).Total, 10)))
}

func newOrder(r *rand.Rand) workload.Order {
	tags := []string{"sale", "fragile", "gift", "bulk", "imported", "new"}
	order := workload.Order{Customer: fmt.Sprint("customer-", r.IntN(100_000))}
	for range 100 {
		first := r.IntN(len(tags) - 2)
		order.Items = append(order.Items, workload.Item{
			SKU: fmt.Sprintf("SKU-%06d", r.IntN(1_000_000)), Quantity: 1 + r.Int64N(20), Cents: 1 + r.Int64N(50_000),
			Tags: tags[first : first+1+r.IntN(3)],
		})
	}
	return order
}

var sourceLines = []string{
	"func (s *Server) handle%d(ctx context.Context, req *Request) error {\n",
	"\tif err := s.check(req); err != nil && attempts < %d {\n",
	"\t\treturn fmt.Errorf(\"request %d failed: \\\"%%s\\\"\\n\", err)\n",
	"\t// 요청 %d번을 확인하고 결과를 돌려준다.\n",
	"\tpath := filepath.Join(root, \"C:\\\\data\", names[%d])\n",
	"\ttotal += weights[i] * %d // keep the running total for the report\n",
	"\t}\n\treturn results[%d], nil\n}\n\n",
}

// echoes sends about size bytes of source code, with escapes and Korean.
func echoes(size int) load {
	return func(r *rand.Rand, _ int) call {
		var source strings.Builder
		for source.Len() < size {
			fmt.Fprintf(&source, sourceLines[r.IntN(len(sourceLines))], r.IntN(10_000))
		}
		return toolCall("echo", workload.Text{Text: source.String()}, text(source.String()))
	}
}

func lists(*rand.Rand, int) call {
	want := map[string]bool{"add": true, "price_order": true, "echo": true}
	for i := range workload.Fillers {
		want[workload.FillerName(i)] = true
	}
	return call{method: "tools/list", check: func(got result) error {
		listed := map[string]bool{}
		for _, tool := range got.Tools {
			if want[tool.Name] && tool.InputSchema != nil && (tool.OutputSchema != nil || tool.Name == "echo") {
				listed[tool.Name] = true
			}
		}
		return expect(len(listed) == len(want) && len(got.Tools) == len(want), "every tool, with its schemas")
	}}
}

func addsWithProgress(r *rand.Rand, i int) call {
	c := adds.named("add_slowly")(r, i)
	c.meta, c.notices = fmt.Sprintf(`,"progressToken":"p%d"`, i), workload.Steps
	return c
}

func confirmedAdds(r *rand.Rand, i int) call {
	c := adds.named("add_confirmed")(r, i)
	second := c
	second.params = `,"inputResponses":{"confirm":{"action":"accept","content":{"confirm":true}}}`
	c.confirmed = &second
	c.check = func(got result) error { return expect(got.InputRequests["confirm"] != nil, "a question") }
	return c
}

func images(*rand.Rand, int) call {
	return toolCall("image", struct{}{}, func(got result) error {
		if len(got.Content) != 1 {
			return expect(false, "one content block")
		}
		image, err := base64.StdEncoding.DecodeString(got.Content[0].Data)
		return expect(err == nil && bytes.Equal(image, workload.Image()), "the image")
	})
}

// touch has the server add a tool, which it announces to its listeners.
func touch(i int) call {
	name := fmt.Sprint("touched_", i)
	return toolCall("touch", workload.Text{Text: name}, text(name))
}

// fixedAnswer is for the floor, which answers the same whatever it is sent.
func fixedAnswer(c call) call {
	c.check = structured(workload.Sum{Sum: 3})
	return c
}
