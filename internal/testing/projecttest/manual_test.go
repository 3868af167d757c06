package projecttest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?ms)^[ \t]*```go(?:lang)?[ \t]*\n(.*?)^[ \t]*```")

// blocksOf returns each Go block of a page as a file whose errors point into the page.
func blocksOf(path, page string) (files []string) {
	for _, at := range goBlock.FindAllStringSubmatchIndex(page, -1) {
		line := 1 + strings.Count(page[:at[2]], "\n")
		files = append(files, fmt.Sprintf("//line %s:%d\n%s", path, line, page[at[2]:at[3]]))
	}
	return files
}

// compile builds each file as a package of the examples module, which has every
// dependency that the manual uses. An overlay keeps them out of the checkout.
func compile(t *testing.T, files []string) error {
	examples, dir := checkout(t), t.TempDir()
	examples.dir = filepath.Join(examples.dir, "examples")
	overlay := filepath.Join(dir, "overlay.json")
	args, replace := []string{"build", "-overlay", overlay, "-ldflags=-w", "-o", os.DevNull}, map[string]string{}
	for i, file := range files {
		name := fmt.Sprint("manual", i)
		write(t, filepath.Join(dir, name), []byte(file))
		replace[filepath.Join(examples.dir, name, "block.go")] = filepath.Join(dir, name)
		args = append(args, "./"+name)
	}
	config, err := json.Marshal(struct{ Replace map[string]string }{replace})
	check(t, err)
	write(t, overlay, config)
	_, err = examples.try(t, "go", args...)
	return err
}

func TestEveryGoBlockInTheManualIsAFileThatCompiles(t *testing.T) {
	sources(t)
	var files []string
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		pages, err := filepath.Glob(filepath.Join(checkout(t).dir, pattern))
		check(t, err)
		for _, path := range pages {
			page, err := os.ReadFile(path)
			check(t, err)
			files = append(files, blocksOf(path, string(page))...)
		}
	}
	if len(files) == 0 {
		t.Fatal("the manual has no Go blocks")
	}
	check(t, compile(t, files))
}

func TestABrokenBlockIsReportedAtItsLineOfThePage(t *testing.T) {
	const good = "# Title\n\n```go\npackage app\n```\n\n"
	for want, page := range map[string]string{
		"page.md:9: undefined: gone": good + "```go\npackage app\nvar _ = gone\n```\n",
		"expected 'package'":         good + "  ```go\n  x := 1\n  ```\n",
	} {
		if err := compile(t, blocksOf("page.md", page)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}
