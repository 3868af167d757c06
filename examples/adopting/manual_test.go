package adopting

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// patch applies a diff whose hunks are parted by lines that start with @@.
func patch(source, diff string) string {
	for _, hunk := range regexp.MustCompile(`(?m)^@@.*\n`).Split(diff, -1) {
		var before, after string
		for line := range strings.Lines(hunk) {
			if line == "\n" {
				line = " \n"
			}
			if line[0] != '+' {
				before += line[1:]
			}
			if line[0] != '-' {
				after += line[1:]
			}
		}
		source = strings.Replace(source, before, after, 1)
	}
	return source
}

// Every level imports the same package shop, so main.go is all that differs.
func TestTheManualShowsEachLevelsWholeDiff(t *testing.T) {
	diffs := regexp.MustCompile("(?s)```diff\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/adopting.md"), -1)
	for level, from := range map[string]string{"level1": "before", "level2": "level1", "level3": "level1"} {
		source, want := read(t, from+"/main.go"), read(t, level+"/main.go")
		if !slices.ContainsFunc(diffs, func(block []string) bool { return patch(source, block[1]) == want }) {
			t.Errorf("no diff in docs/adopting.md turns %s/main.go into %s/main.go", from, level)
		}
	}
}
