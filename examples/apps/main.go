// Command apps serves, on stdio, a dice roller with an interactive view.
package main

import (
	"context"
	_ "embed"
	"log"
	"math/rand/v2"

	"github.com/dari-mcp/dari/apps"
	"github.com/dari-mcp/dari/server"
)

//go:embed dice.html
var page string

// Throw is the tool's input.
type Throw struct {
	Count int `json:"count" minimum:"1" maximum:"12" default:"2" description:"How many dice to roll"`
}

// Dice is its output, which the host also hands to the view.
type Dice struct {
	Faces []int `json:"faces"`
}

func roll(_ context.Context, t Throw) (Dice, error) {
	faces := make([]int, t.Count)
	for i := range faces {
		faces[i] = 1 + rand.IntN(6)
	}
	return Dice{faces}, nil
}

func main() {
	s := server.New(server.Config{Name: "Dice", Version: "1.0.0"})
	view := apps.View{URI: "ui://dice/table", Name: "dice_table", HTML: page}
	apps.Enable(s, view)
	server.AddTool(s, view.Tool(server.Tool{Name: "roll_dice", Description: "Roll six-sided dice."}), roll)
	if err := s.ServeStdio(context.Background()); err != nil {
		log.Fatal(err)
	}
}
