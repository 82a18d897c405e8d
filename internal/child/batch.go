package child

import (
	"errors"
	"strings"
)

// batchCommandLine returns the command line that makes cmd.exe run a script,
// such as the npx.cmd shim, with arguments that stay text.
func batchCommandLine(script string, args []string) (string, error) {
	// Quotes stop every operator but %. Following that with an empty slice of
	// the variable cd keeps it from opening the name of another.
	escape := strings.NewReplacer(`%`, `%%cd:~,%`)
	words := make([]string, 0, len(args)+1)
	for _, word := range append([]string{script}, args...) {
		if strings.ContainsAny(word, "\"\r\n") {
			return "", errors.New("an argument of a .cmd or .bat file cannot hold a quote or a line break; run the program behind it instead")
		}
		trailing := word[len(strings.TrimRight(word, `\`)):] // doubled, or they would escape the quote
		words = append(words, `"`+escape.Replace(word)+trailing+`"`)
	}
	return `cmd.exe /e:on /v:off /d /s /c "` + strings.Join(words, " ") + `"`, nil
}
