package browser_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestAnOperatorRetriesOneParkedJobAndCancelsAnother(t *testing.T) {
	const (
		retried   = `"><img src=x onerror=alert(1)> thé & co`
		cancelled = `</a><script>alert(2)</script>`
		input     = `<iframe src=x></iframe>`
		reason    = `<marquee>the amounts differ</marquee>`
	)
	b := newTab(t)
	store := testdb.SQLite(t).Open(t)
	engine, err := core.New(core.Config{Store: store, Logger: slog.New(slog.DiscardHandler)})
	testdb.Must(t, err)
	var mended atomic.Bool
	var charges atomic.Int32
	checkout := core.NewJob(engine, "checkout", func(ctx context.Context, _ string) (int32, error) {
		return core.Step(ctx, "charge", func(context.Context, string) (int32, error) {
			if !mended.Load() {
				return 0, core.Park(errors.New(reason))
			}
			return charges.Add(1), nil
		})
	})
	buy := func(key string) error {
		_, err := core.Do(t.Context(), engine, core.Call{Scope: "ana", Key: key}, func(ctx context.Context) (int32, error) {
			return checkout.Run(ctx, input)
		})
		return err
	}
	testdb.Names(t, buy(cancelled), reason)
	testdb.Names(t, buy(retried), reason)
	mended.Store(true)

	mux := http.NewServeMux()
	mux.Handle("/staff/", http.StripPrefix("/staff", idemadmin.New(store.Admin(), idemadmin.Options{Authorize: func(*http.Request) bool { return true }})))
	server := httptest.NewServer(mux)
	defer server.Close()
	home := server.URL + "/staff/"
	find := func(key string) chromedp.Action[chromedp.Void] {
		return chromedp.SendKeys(chromedp.CSS(`[name=key]`), key+kb.Enter)
	}
	// Everything is done by keyboard.
	press := func(selector string) chromedp.Action[chromedp.Void] {
		return chromedp.SendKeys(chromedp.CSS(selector), kb.Enter)
	}

	b.do(chromedp.EmulateViewport(320, 640))
	b.load(chromedp.Navigate(home), 200, "Parked jobs", retried, cancelled, reason, "cut short")
	b.load(find(retried), 200, retried, input, reason)
	if n := evaluate[int](b, `document.querySelectorAll("img, script, iframe, marquee").length`); n > 0 {
		t.Errorf("what callers sent became %d elements", n)
	}
	if evaluate[string](b, `getComputedStyle(document.querySelector("header")).display`) != "flex" {
		t.Error("the page's policy blocks its own style")
	}
	if width := evaluate[int](b, `document.documentElement.scrollWidth`); width > 320 {
		t.Errorf("on a screen of 320 pixels the page takes %d", width)
	}

	b.load(press(`[href^="?ask=retry&"]`), 200, "Retry this work?", retried)
	b.load(press(`form[method=post] button`), 200, retried, "waiting")

	b.load(chromedp.Navigate(home), 200, "Parked jobs", "Unfinished jobs")
	b.load(press(`[href^="?ask=cancel&"]`), 200, "Cancel this work", cancelled)

	// The same form, on a page of another origin, is refused.
	form := evaluate[string](b, `document.querySelector("form[method=post]").outerHTML`)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html>", strings.Replace(form, `action="?"`, `action="`+html.EscapeString(home)+`"`, 1))
	}))
	defer other.Close()
	b.load(chromedp.Navigate(other.URL), 200)
	b.load(press(`button`), 403, "another site")

	b.load(chromedp.Navigate(home), 200, "Parked jobs")
	b.load(press(`[href^="?ask=cancel&"]`), 200, cancelled)
	b.load(press(`form[method=post] button`), 200, cancelled, "Job checkout cancelled")

	testdb.Must(t, steptest.Finish(t.Context(), engine))
	b.load(find(retried), 200, "Job checkout finished")
	b.load(chromedp.Navigate(home), 200, "Nothing needs attention")
	if first, second := buy(retried), buy(cancelled); first != nil || !errors.Is(second, core.ErrCancelled) || charges.Load() != 1 {
		t.Errorf("the clients' retries got %v and %v, after %d charges", first, second, charges.Load())
	}
}
