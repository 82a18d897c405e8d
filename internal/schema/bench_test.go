package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dari-mcp/dari/internal/schema"
)

type Add struct {
	A int `json:"a"`
	B int `json:"b"`
}

type Order struct {
	Customer string `json:"customer"`
	Items    []struct {
		SKU      string   `json:"sku"`
		Quantity int      `json:"quantity"`
		Cents    int      `json:"cents"`
		Tags     []string `json:"tags"`
	} `json:"items"`
}

type Priced struct {
	Total int    `json:"total"`
	Lines []Line `json:"lines"`
}

type Line struct {
	SKU   string `json:"sku"`
	Cents int    `json:"cents"`
}

type workload struct {
	name        string
	allocations float64
	run         func() error
}

func workloads(t testing.TB) []workload {
	var items []string
	var priced Priced
	for i := range 100 {
		items = append(items, fmt.Sprintf(`{"sku":"SKU-%d","quantity":%d,"cents":%d,"tags":["red","large"]}`, i*97, i%13, i*211))
		priced.Lines = append(priced.Lines, Line{fmt.Sprint("SKU-", i*97), i * 2111})
	}
	add, order := []byte(`{"a":12345,"b":678}`), []byte(`{"customer":"Kim","items":[`+strings.Join(items, ",")+`]}`)
	adds, orders, results := codec[Add](t, schema.Input), codec[Order](t, schema.Input), codec[Priced](t, schema.Output)
	raw, sum, buf := compile(t, string(orders.Schema())), new(Add), make([]byte, 0, 8192)
	return []workload{
		{"DecodeAdd", 0, func() error { return adds.Decode(add, sum) }},
		{"DecodeOrder", 20, func() error { return orders.Decode(order, new(Order)) }},
		{"AppendOrder", 0, func() error { _, err := results.Append(buf, &priced); return err }},
		{"AcceptOrder", 0, func() error { _, err := raw.Accept(order); return err }},
	}
}

func Benchmark(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := w.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
