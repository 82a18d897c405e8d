package mcp_test

import (
	"context"
	"fmt"

	"github.com/dari-mcp/dari/mcp"
)

func ExampleChain() {
	greet := mcp.HandlerFunc(func(context.Context, *mcp.Request) (*mcp.Result, error) {
		return mcp.NewResult(&mcp.ToolResult{Content: []mcp.Content{mcp.Text("Hello")}})
	})
	announce := func(next mcp.Handler) mcp.Handler {
		return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
			fmt.Println(req.Method, req.Name)
			return next.Handle(ctx, req)
		})
	}
	result, err := mcp.Chain(greet, announce).Handle(context.Background(), &mcp.Request{Method: mcp.MethodCallTool, Name: "greet"})
	if err != nil {
		fmt.Println(err)
		return
	}
	decoded, err := mcp.DecodeResult[mcp.ToolResult](result)
	fmt.Println(decoded.Text(), err)
	// Output:
	// tools/call greet
	// Hello <nil>
}
