// Package workload holds what every contestant shares: the tools' types and logic, the
// command line, and the loop that times calls.
package workload

import (
	"fmt"
	"math/rand/v2"
	"sync"
)

// Addends is the input of add.
type Addends struct {
	A int64 `json:"a"`
	B int64 `json:"b"`
}

// Sum is the output of add.
type Sum struct {
	Sum int64 `json:"sum"`
}

// Order is the input of price_order.
type Order struct {
	Customer string `json:"customer"`
	Items    []Item `json:"items"`
}

// Item is one product of an Order.
type Item struct {
	SKU      string   `json:"sku"`
	Quantity int64    `json:"quantity"`
	Cents    int64    `json:"cents"`
	Tags     []string `json:"tags"`
}

// Invoice is the output of price_order.
type Invoice struct {
	Total int64  `json:"total"`
	Lines []Line `json:"lines"`
}

// Line is the price of one Item.
type Line struct {
	SKU   string `json:"sku"`
	Cents int64  `json:"cents"`
}

// Text is the input of echo.
type Text struct {
	Text string `json:"text"`
}

// Add is the logic of add.
func Add(in Addends) Sum { return Sum{Sum: in.A + in.B} }

// Price is the logic of price_order.
func Price(order Order) Invoice {
	invoice := Invoice{Lines: make([]Line, len(order.Items))}
	for i, item := range order.Items {
		invoice.Lines[i] = Line{SKU: item.SKU, Cents: item.Quantity * item.Cents}
		invoice.Total += invoice.Lines[i].Cents
	}
	return invoice
}

// The tools' descriptions, which are part of every list.
const (
	AddDescription   = "Add two integers."
	PriceDescription = "Price an order."
	EchoDescription  = "Return the text."
)

// Fillers is how many copies of price_order a server has by default.
const Fillers = 200

// FillerName names the i-th copy of price_order.
func FillerName(i int) string { return fmt.Sprintf("filler_%03d", i) }

// Steps is how many times add_slowly reports progress.
const Steps = 10

// OrderSchema describes Order, for raw_order, which is declared without a Go type.
const OrderSchema = `{"type":"object","required":["customer","items"],"additionalProperties":false,"properties":{
"customer":{"type":"string"},
"items":{"type":"array","items":{"type":"object","required":["sku","quantity","cents","tags"],"additionalProperties":false,"properties":{
"sku":{"type":"string"},"quantity":{"type":"integer"},"cents":{"type":"integer"},"tags":{"type":"array","items":{"type":"string"}}}}}}}`

// Image returns the 5 MB that the image tool answers with.
var Image = sync.OnceValue(func() []byte {
	image := make([]byte, 5_000_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image) // never fails
	return image
})

// Audience is what a token for a protected server must be issued to.
const Audience = "https://bench.example/mcp"

// FloorAnswer is what the floor, which parses nothing, answers to every request.
const FloorAnswer = `{"jsonrpc":"2.0","id":1,"result":{"resultType":"complete","content":[{"type":"text","text":"{\"sum\":3}"}],"structuredContent":{"sum":3}}}`
