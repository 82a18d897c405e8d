package jsonx_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/dari-mcp/dari/internal/jsonx"
)

var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

func addSeeds(f *testing.F) {
	f.Helper()
	for _, seed := range []string{
		``, ` `, `null`, `nul`, `true false`, `-`, `-0`, `01`, `1.`, `1.5e+3`, `1e`, `[1,]`, `[,1]`, `[}`, `{"a"}`, `{"a":1,}`, `{1:2}`, "1\x00",
		` { "a" : [ 1 , { } , [ ] ] , "\u0062" : "c", "한":null } `, `{"a":1,"a":2}`, `"`, `""`, `"\"`, `"a"b"`, `"\x"`, `"\u12"`, "\"a\tb\"",
		`"\ud83d\ude00 \ud83d \ude00 \ud83d\u0041 \uD83D\uD83D\uDE00"`, "\"\xff\xe2\x82 \xed\xa0\x80\"", `"\/\b\f\n\r\t\\\" !#[]"`,
		`"` + strings.Repeat(`func() {\n\t\"다리\"\u0001`, 60) + `"`, strings.Repeat("\x01", 99), strings.Repeat("[", 129) + strings.Repeat("]", 129),
	} {
		f.Add([]byte(seed))
	}
}

// rebuild copies the next value through the scanner's iterators.
func rebuild(s *jsonx.Scanner) []byte {
	switch s.Peek() {
	case '{':
		object := []byte("{}")
		for i, name := range s.Fields([]string{`"a":`}) {
			if i == 0 {
				name = []byte("a")
			}
			object = jsonx.AppendMember(object, string(name), rebuild(s))
		}
		return object
	case '[':
		var elements [][]byte
		for range s.Elements() {
			elements = append(elements, rebuild(s))
		}
		return fmt.Appendf(nil, "[%s]", bytes.Join(elements, []byte(",")))
	case '"':
		if plain, ok := s.Plain(); ok {
			return jsonx.AppendQuote(nil, plain)
		}
		return jsonx.AppendQuote(nil, s.Text())
	}
	if n, ok := s.Digits(); ok {
		return fmt.Append(nil, n)
	}
	return s.Value()
}

func FuzzScan(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		checkErr := jsonx.Check(data)
		s := jsonx.Scan(data, jsonx.MaxDepth)
		got := jsontext.Value(rebuild(&s))
		if err := s.End(); fmt.Sprint(err) != fmt.Sprint(checkErr) {
			t.Fatalf("walking gives %v, Check gives %v", err, checkErr)
		}
		want := jsontext.Value(bytes.Clone(data))
		if err := want.Format(lenient...); (err == nil) != (checkErr == nil) && !errors.Is(checkErr, jsonx.ErrTooDeep) {
			t.Fatalf("Check gives %v, jsontext gives %v", checkErr, err)
		}
		if checkErr == nil && (got.Format(lenient...) != nil || !bytes.Equal(got, want)) {
			t.Fatalf("walked %s, want %s", got, want)
		}
	})
}

func FuzzStrings(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		want, _ := jsontext.AppendQuote([]byte("x"), data) // The error only reports replaced bytes.
		if got := jsonx.AppendQuote([]byte("x"), string(data)); !bytes.Equal(got, want) {
			t.Fatalf("AppendQuote = %s, want %s", got, want)
		}
		isString := len(data) > 0 && data[0] == '"' && data[len(data)-1] == '"' && jsontext.Value(data).IsValid(lenient...)
		var text string
		if isString {
			token, _ := jsontext.NewDecoder(bytes.NewReader(data), lenient...).ReadToken()
			text = token.String()
		}
		if got, ok := jsonx.Unquote(data); ok != isString || got != text {
			t.Fatalf("Unquote = %q, %v, want %q, %v", got, ok, text, isString)
		}
	})
}

func TestEveryStartOfAMultibyteCharacter(t *testing.T) {
	for pair := 0x8000; pair <= 0xffff; pair++ {
		for _, third := range []byte{'a', 0x80, 0xbf, 0xc0} {
			text := append([]byte{byte(pair >> 8), byte(pair), third}, "padding"...)
			want, _ := jsontext.AppendQuote(nil, text)
			if got := jsonx.AppendQuote(nil, text); !bytes.Equal(got, want) {
				t.Fatalf("AppendQuote(%q) = %q, want %q", text, got, want)
			}
		}
	}
}

func TestErrorsNameCauseAndOffset(t *testing.T) {
	for data, want := range map[string]string{
		`{"a":tru}`:              `invalid JSON: unexpected '}' at offset 8`,
		`{"a":"b`:                `invalid JSON: unexpected end at offset 7`,
		`{} x`:                   `invalid JSON: unexpected 'x' at offset 3`,
		strings.Repeat("[", 200): `JSON is nested too deeply: more than 128 levels at offset 128`,
	} {
		if err := jsonx.Check([]byte(data)); fmt.Sprint(err) != want {
			t.Errorf("Check(%.20s) = %v, want %s", data, err, want)
		}
	}
}

func TestUnconsumedValuesAreSkipped(t *testing.T) {
	s := jsonx.Scan([]byte(`{"a": [1, 2], "b": 3}`), 2)
	var names []byte
	for name := range s.Members() {
		names = append(names, name...)
		s.Peek()
	}
	if err := s.End(); err != nil || string(names) != "ab" {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestEditing(t *testing.T) {
	object := []byte(`{"a": 1, "\u0062": [2, "x"], "a": 3}`)
	canonical, _ := jsonx.Canonical([]byte(`{"b": 1.0, "a": ["\u0041", 9007199254740993]}`))
	var elements []byte
	for element := range jsonx.Elements(jsonx.Member(object, "b")) {
		elements = append(elements, element...)
	}
	for want, got := range map[string][]byte{
		`{"a":0,"b":[2,"x"]}`:                  bytes.ReplaceAll(jsonx.With(object, "a", []byte("0")), []byte(" "), nil),
		`{"b":[2, "x"]}`:                       jsonx.With(object, "a", nil),
		`{"c":0}`:                              jsonx.With(nil, "c", []byte("0")),
		`{"d":0}`:                              jsonx.AppendMember([]byte("{ } "), "d", []byte("0")),
		`{"e":0}`:                              jsonx.AppendMember(nil, "e", []byte("0")),
		`2"x"`:                                 elements,
		``:                                     jsonx.Member([]byte(`["a"]`), "a"),
		`{"a":["A",9007199254740993],"b":1.0}`: canonical,
	} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := jsonx.Canonical(object); !errors.Is(err, jsontext.ErrDuplicateName) {
		t.Errorf("Canonical with a duplicate name: %v", err)
	}
}

func TestOptions(t *testing.T) {
	in := map[string]time.Duration{"b\xff": 90 * time.Second, "a": 0}
	got, err := jsonx.Append([]byte("x"), in)
	if want := "x{\"a\":\"0s\",\"b\ufffd\":\"1m30s\"}"; err != nil || string(got) != want {
		t.Fatalf("Append = %q, %v, want %q", got, err, want)
	}
	var out map[string]time.Duration
	if err := jsonx.Unmarshal([]byte(`{"\ud83d":"1m30s","a":null}`), &out); err != nil || out["\ufffd"] != 90*time.Second {
		t.Errorf("Unmarshal = %v, %v", out, err)
	}
}

var (
	source = strings.Repeat("func greet(name string) error {\n\t// 이름을 받아 인사말을 출력한다\n\t_, err := fmt.Printf(\"hello, %s\\n\", name)\n\treturn err\n}\n", 480)
	quoted = jsonx.AppendQuote(nil, source)
	order  = []byte(`{"items":[` + strings.Repeat(`{"sku":"SKU-10442","quantity":12,"cents":1999,"tags":["red","large"]},`, 100) + `{}]}`)
)

func Benchmark(b *testing.B) {
	buf := make([]byte, 0, 2*len(source))
	run := func(name string, size int, f func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				f()
			}
		})
	}
	run("CheckOrder", len(order), func() { _ = jsonx.Check(order) })
	run("CheckSource", len(quoted), func() { _ = jsonx.Check(quoted) })
	run("Unquote", len(quoted), func() { jsonx.Unquote(quoted) })
	run("AppendQuote", len(source), func() { jsonx.AppendQuote(buf, source) })
}
