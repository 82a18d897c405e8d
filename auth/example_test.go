package auth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/dari-mcp/dari/auth"
	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
)

func ExampleProtect() {
	protect, err := auth.Protect(auth.Resource{
		URL:     "https://mcp.example.com/mcp",
		Issuers: []auth.Issuer{{URL: "https://login.example.com"}},
		Scopes:  []string{"files:read"},
	})
	if err != nil {
		log.Fatal(err)
	}
	s := server.New(server.Config{Name: "Files", HTTPMiddleware: protect})
	server.AddTool(s, server.Tool{Name: "empty_trash", Scopes: []string{"files:write"}},
		func(ctx context.Context, _ struct{}) (string, error) {
			return "emptied for " + mcp.PrincipalFrom(ctx).ID, nil
		})

	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "https://mcp.example.com/mcp", nil))
	fmt.Println(w.Code, w.Header().Get("WWW-Authenticate"))
	// Output:
	// 401 Bearer resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp", scope="files:read"
}

// Verify takes tokens of any kind, such as API keys from a database.
func ExampleIssuer() {
	const url = "https://mcp.example.com/mcp"
	lookUp := func(_ context.Context, token string) (auth.Claims, error) {
		if token != "key-of-build-7" {
			return auth.Claims{}, auth.ErrInvalidToken
		}
		return auth.Claims{Subject: "build-7", Audience: []string{url}, Expiry: time.Now().Add(time.Hour)}, nil
	}
	protect, err := auth.Protect(auth.Resource{URL: url, Issuers: []auth.Issuer{{URL: "https://login.example.com", Verify: lookUp}}})
	if err != nil {
		log.Fatal(err)
	}
	h := protect(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(mcp.PrincipalFrom(r.Context()).ID)
	}))

	r := httptest.NewRequest(http.MethodPost, url, nil)
	r.Header.Set("Authorization", "Bearer key-of-build-7")
	h.ServeHTTP(httptest.NewRecorder(), r)
	// Output: https://login.example.com#sub=build-7
}

func ExampleStored() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.URL("https://mcp.example.com/mcp"), client.Config{Auth: auth.Stored()})
	if err != nil {
		log.Fatal(err) // names the "dari login" command, if that is what is missing
	}
	defer c.Close()
}

func ExampleNewClient() {
	ctx := context.Background()
	authorizer, err := auth.NewClient(auth.Config{
		Name:      "Notes",
		TokenFile: "notes-tokens.json",
		Prompt: func(_ context.Context, authURL string) (string, error) {
			fmt.Println("To sign in, open", authURL)
			return "", nil // the redirect arrives on a loopback port
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Connect(ctx, client.URL("https://mcp.example.com/mcp"), client.Config{Auth: authorizer})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
}

func ExampleClientCredentials() {
	authorizer, err := auth.NewClient(auth.Config{
		Grant:        auth.ClientCredentials{},
		Issuer:       "https://login.example.com",
		ClientID:     "nightly-report",
		ClientSecret: os.Getenv("CLIENT_SECRET"),
	})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Connect(context.Background(), client.URL("https://mcp.example.com/mcp"), client.Config{Auth: authorizer})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
}
