package projecttest

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	// namedPage is how a comment or a message refers to the manual.
	namedPage = regexp.MustCompile(`\bdocs/[\w/-]+\.md\b`)
)

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(page []byte) (anchors []string) {
	for _, match := range heading.FindAllSubmatch(codeBlock.ReplaceAll(page, nil), -1) {
		slug := notInSlug.ReplaceAllString(strings.ToLower(string(match[1])), "")
		anchors = append(anchors, strings.ReplaceAll(slug, " ", "-"))
	}
	return anchors
}

// resolves reports whether a relative link on the page from leads to a file, a folder or a heading.
func resolves(files map[string][]byte, from, target string) bool {
	name, anchor, hasAnchor := strings.Cut(target, "#")
	to := from
	if name != "" {
		to = path.Join(path.Dir(from), name)
	}
	if hasAnchor {
		return isPage(to) && slices.Contains(anchorsOf(files[to]), anchor)
	}
	for file := range files {
		if file == to || strings.HasPrefix(file, to+"/") {
			return true
		}
	}
	return false
}

// brokenLinks returns the relative links of pages, and the pages that other files
// name, that lead nowhere.
func brokenLinks(files map[string][]byte) (broken []string) {
	for from, content := range files {
		if !isPage(from) {
			for _, page := range namedPage.FindAllString(string(content), -1) {
				if files[page] == nil {
					broken = append(broken, from+": "+page)
				}
			}
			continue
		}
		prose := codeSpan.ReplaceAll(codeBlock.ReplaceAll(content, nil), nil)
		for _, match := range link.FindAllStringSubmatch(string(prose), -1) {
			if target := match[1]; !strings.Contains(target, "://") && !resolves(files, from, target) {
				broken = append(broken, from+": "+target)
			}
		}
	}
	slices.Sort(broken)
	return broken
}

func TestEveryLinkWithinOrIntoTheManualResolves(t *testing.T) {
	for _, broken := range brokenLinks(sources(t)) {
		t.Errorf("%s leads nowhere", broken)
	}
}

func TestABrokenLinkIsReported(t *testing.T) {
	const docs = "docs/" // apart, or the test above would look for these pages
	got := brokenLinks(map[string][]byte{
		docs + "a.md": []byte("# The app's `Tx`\n[ok](#the-apps-tx) [ok](b.md#b) [ok](../core) [ok](https://example.com)\n" +
			"[no](c.md) [no](b.md#comment) [no](#b) [no](../cor) `f[T](x)`\n```go\nf[T](x)\n```\n"),
		docs + "b.md":  []byte("# B\n```sh\n# comment\n```\n"),
		"core/code.go": []byte("// See " + docs + "a.md and " + docs + "gone.md."),
	})
	want := []string{
		"core/code.go: " + docs + "gone.md",
		docs + "a.md: #b", docs + "a.md: ../cor", docs + "a.md: b.md#comment", docs + "a.md: c.md",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
