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

func isPage(path string) bool { return strings.HasSuffix(path, ".md") }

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
	var files []string
	for path, content := range sources(t) {
		if isPage(path) {
			files = append(files, blocksOf(filepath.Join(checkout(t).dir, path), string(content))...)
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

var (
	diffBlock = regexp.MustCompile("(?ms)^```diff\n(.*?)^```")
	hunkStart = regexp.MustCompile(`(?m)^@@.*\n`)
)

// patch applies a diff whose hunks are parted by lines that start with @@. It
// returns "" if a hunk does not fit.
func patch(source, diff string) string {
	for _, hunk := range hunkStart.Split(diff, -1) {
		var before, after strings.Builder
		for line := range strings.Lines(hunk) {
			if line == "\n" { // Editors strip the space that marks an unchanged line.
				line = " \n"
			}
			if line[0] != '+' {
				before.WriteString(line[1:])
			}
			if line[0] != '-' {
				after.WriteString(line[1:])
			}
		}
		if !strings.Contains(source, before.String()) {
			return ""
		}
		source = strings.Replace(source, before.String(), after.String(), 1)
	}
	return source
}

// Every level imports the same package shop, so main.go is all that differs.
func TestTheManualShowsTheWholeDiffOfEachLevelOfAdoption(t *testing.T) {
	files := sources(t)
	mainOf := func(folder string) string { return string(files["examples/adopting/"+folder+"/main.go"]) }
	levels := []struct{ from, to string }{
		{"before", "level1"}, {"gorm/before", "gorm/level1"}, {"level1", "store5xx"}, {"level1", "level2"}, {"gorm/level1", "gorm/level2"},
	}
	diffs := diffBlock.FindAllStringSubmatch(string(files["docs/guide/adopting.md"]), -1)
	if len(diffs) != len(levels) {
		t.Fatalf("the page has %d diffs, want %d", len(diffs), len(levels))
	}
	for i, level := range levels {
		if got := patch(mainOf(level.from), diffs[i][1]); got == "" || got != mainOf(level.to) {
			t.Errorf("diff %d does not turn %s/main.go into %s/main.go. It gives:\n%s", i+1, level.from, level.to, got)
		}
	}
}
