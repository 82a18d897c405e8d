package child

import "testing"

func TestBatchCommandLine(t *testing.T) {
	got, err := batchCommandLine(`C:\Program Files\npx.cmd`, []string{"a&b", "%PATH%", `C:\dir\`, ""})
	want := `cmd.exe /e:on /v:off /d /s /c ""C:\Program Files\npx.cmd" "a&b" "%%cd:~,%PATH%%cd:~,%" "C:\dir\\" """`
	if got != want || err != nil {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	if _, err := batchCommandLine("npx.cmd", []string{`a" & b`}); err == nil {
		t.Error("a quote was accepted")
	}
}
