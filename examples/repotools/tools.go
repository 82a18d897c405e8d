package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
	"github.com/dari-mcp/dari/store"
)

func addTools(s *server.Server) {
	server.AddTool(s, server.Tool{
		Name:        "delete_repo",
		Description: "Delete a repository, if the user confirms.",
		Annotations: mcp.ToolAnnotations{Destructive: mcp.Yes},
	}, deleteRepo)

	issues := &tracker{store: s.Config().Store}
	server.AddTool(s, server.Tool{
		Name:           "create_issue",
		Description:    "Open an issue, and return its number.",
		IdempotencyKey: "idempotency_key",
	}, issues.create)

	server.AddTool(s, server.Tool{
		Name:        "build",
		Description: "Build the project, reporting progress.",
		Annotations: mcp.ToolAnnotations{Idempotent: mcp.Yes},
	}, build)
}

// Repo is the input of delete_repo.
type Repo struct {
	Name string `json:"name" minLength:"1"`
}

// Confirm is the form that the user fills in.
type Confirm struct {
	OK bool `json:"ok" title:"Yes, delete it"`
}

func deleteRepo(ctx context.Context, repo Repo) (string, error) {
	answer, err := server.Ask[Confirm](ctx, "confirm", "Delete "+repo.Name+"?")
	if errors.Is(err, server.ErrDeclined) || errors.Is(err, server.ErrCancelled) {
		return "kept", nil
	}
	if err != nil {
		return "", err // not answered yet, or this client cannot be asked
	}
	if !answer.OK {
		return "kept", nil
	}
	slog.Info("deleted", "repo", repo.Name)
	return "deleted", nil
}

// Issue is the input of create_issue.
type Issue struct {
	Title string `json:"title" minLength:"1"`
	Key   string `json:"idempotency_key"`
}

// A tracker numbers issues. Its counter is in the server's store, standing in
// for a database, so that no two replicas give out the same number.
type tracker struct {
	store store.Store
	mu    sync.Mutex // leaves only other replicas to race with
}

func (t *tracker) create(ctx context.Context, issue Issue) (int, error) {
	number, err := t.next(ctx)
	if err != nil {
		return 0, err
	}
	slog.Info("created", "issue", number, "title", issue.Title)
	return number, nil
}

func (t *tracker) next(ctx context.Context) (int, error) {
	const key, year = "repotools/last-issue", 365 * 24 * time.Hour
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		last, err := t.store.Claim(ctx, key, []byte("1"), year)
		if last == nil || err != nil {
			return 1, err
		}
		n, err := strconv.Atoi(string(last))
		if err != nil {
			return 0, err
		}
		if won, err := t.store.Swap(ctx, key, last, []byte(strconv.Itoa(n+1)), year); won || err != nil {
			return n + 1, err
		}
	}
}

// Build is the input of build.
type Build struct {
	Seconds float64 `json:"seconds" minimum:"0" maximum:"3600" description:"How long the build takes"`
}

func build(ctx context.Context, in Build) (string, error) {
	steps := max(4, int(in.Seconds*4))
	pause := time.Duration(in.Seconds * float64(time.Second) / float64(steps))
	for step := 1; step <= steps; step++ {
		select {
		case <-ctx.Done():
			slog.Info("build cancelled", "step", step)
			return "", ctx.Err()
		case <-time.After(pause):
		}
		server.Progress(ctx, float64(step), float64(steps), fmt.Sprintf("step %d of %d", step, steps))
	}
	return "built", nil
}
