package main

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A result holds what the checks read of any method's result.
type result struct {
	IsError bool `json:"isError"`
	Content []struct {
		Text string `json:"text"`
		Data string `json:"data"`
	} `json:"content"`
	Structured jsontext.Value `json:"structuredContent"`
	Tools      []struct {
		Name         string         `json:"name"`
		InputSchema  jsontext.Value `json:"inputSchema"`
		OutputSchema jsontext.Value `json:"outputSchema"`
	} `json:"tools"`
	ProtocolVersion string                    `json:"protocolVersion"`
	InputRequests   map[string]jsontext.Value `json:"inputRequests"`
}

// verify decodes an answer, which is one JSON message or an event stream, and checks it.
func (c *call) verify(answer []byte) error {
	messages := [][]byte{answer}
	if !bytes.HasPrefix(answer, []byte("{")) {
		messages = nil
		for line := range bytes.Lines(answer) {
			if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				messages = append(messages, data)
			}
		}
	}
	err := expect(len(messages) == c.notices+1, fmt.Sprint(c.notices, " notifications and a result"))
	if err == nil {
		err = c.verifyResponse(messages[c.notices])
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w; the answer begins %.400q", c.method, c.tool, err, answer)
	}
	return nil
}

func (c *call) verifyResponse(message []byte) error {
	var response struct {
		Result *result `json:"result"`
	}
	if err := json.Unmarshal(message, &response); err != nil {
		return err
	}
	if response.Result == nil || response.Result.IsError {
		return errors.New("the call failed")
	}
	return c.check(*response.Result)
}

func expect(ok bool, what string) error {
	if !ok {
		return errors.New("expected " + what)
	}
	return nil
}

func text(want string) func(result) error {
	return func(got result) error {
		return expect(len(got.Content) == 1 && got.Content[0].Text == want, "other text")
	}
}

// structured wants the value both as structured content and as its text form, so that every
// contestant does the same work.
func structured[Out any](want Out) func(result) error {
	matches := func(raw []byte) bool {
		var got Out
		return json.Unmarshal(raw, &got) == nil && reflect.DeepEqual(got, want)
	}
	return func(got result) error {
		return expect(matches(got.Structured) && len(got.Content) == 1 && matches([]byte(got.Content[0].Text)), "another value")
	}
}
