package browser_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// tab is a tab of a browser that ends with the test.
type tab struct {
	*testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	if testing.Short() {
		t.Skip("needs a browser")
	}
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs chromium on PATH")
	}
	testdb.Must(t, err)

	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // As root, Chromium does not start with its sandbox.
		// The browser is to reach nothing but the test's own server.
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := tab{t, ctx}
	b.do()
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testdb.Must(b, chromedp.Do(b.ctx, steps...))
}

// load runs a step that leads to another page, and wants this status and these texts of it.
func (b tab) load(step chromedp.Action[chromedp.Void], status int64, texts ...string) {
	b.Helper()
	response, err := chromedp.RunResponse(b.ctx, step)
	testdb.Must(b, err)
	shown := evaluate[string](b, `document.body.innerText`)
	if response.Status != status {
		b.Fatalf("got status %d, want %d:\n%s", response.Status, status, shown)
	}
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			b.Fatalf("the page lacks %q:\n%s", text, shown)
		}
	}
}

func evaluate[T any](b tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	testdb.Must(b, err)
	return value
}
