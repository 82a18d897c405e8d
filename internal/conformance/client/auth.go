package main

import (
	"fmt"

	"github.com/dari-mcp/dari/client"
)

// authorizer returns the credentials that an auth/ scenario calls for.
func authorizer(scenario string, _ []byte) (client.Authorizer, error) {
	return nil, fmt.Errorf("no credentials for %s", scenario)
}
