package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func buy(key, item, card string) exampletest.Request {
	return exampletest.Request{Path: "/checkout", Key: key, Body: fmt.Sprintf(`{"item":%q,"quantity":1,"card":%q}`, item, card)}
}

func wantBooks(t *testing.T, app *exampletest.Process, shop, charges string) {
	t.Helper()
	if got := app.Query(t, "checkout.db", summary); got != shop {
		t.Errorf("the shop has %s, want %s", got, shop)
	}
	if got := app.Query(t, "provider.db", `SELECT format('%d for %d cents', count(*), total(cents)) FROM charges`); got != charges {
		t.Errorf("the provider's charges are %s, want %s", got, charges)
	}
}

func TestTheOrderOfARequestThatFailedAppearsWithNoRetry(t *testing.T) {
	app, request := exampletest.Program{}.Serve(t), buy("k", "tea", flakyCard)
	app.Send(t, request, http.StatusServiceUnavailable)
	app.Await(t, "placed order 1")
	app.Await(t, "sent the receipt of order 1")
	wantBooks(t, app, "999 left, 1 reserved, 1 ordered", "1 for 450 cents")

	// A client that does come back gets that same order.
	late := exampletest.Decode[order](t, app.Send(t, request, http.StatusCreated))
	if listed := exampletest.Get[[]order](t, app, "/orders"); !slices.Equal(listed, []order{{ID: late.ID, Payment: late.Payment}}) {
		t.Errorf("the orders are %+v, and the retry got %+v", listed, late)
	}
}

func TestTheNextProcessFinishesACheckoutThatWasKilledAfterItsCharge(t *testing.T) {
	program := exampletest.Program{Dir: t.TempDir(), Args: []string{"-finish-after", "10ms"}}
	program.KillAt(t, "provider: charged", buy("k", "tea", goodCard))
	app := program.Serve(t)
	app.Await(t, "sent the receipt of order 1")
	wantBooks(t, app, "999 left, 1 reserved, 1 ordered", "1 for 450 cents")
}

func TestARetryAfterTheProviderFailedAndTheShopCrashedGetsTheFirstCharge(t *testing.T) {
	program, request := exampletest.Program{Dir: t.TempDir(), Args: []string{"-finish-after", "5m"}}, buy("k", "tea", flakyCard)
	app := program.Serve(t)
	app.Send(t, request, http.StatusServiceUnavailable)
	wantBooks(t, app, "999 left, 1 reserved, 0 ordered", "1 for 450 cents")
	app.Kill()

	app = program.Serve(t)
	app.Send(t, buy("k", "teapot", goodCard), http.StatusUnprocessableEntity)
	first := app.Send(t, request, http.StatusCreated)
	app.Replay(t, request, first)
	wantBooks(t, app, "999 left, 1 reserved, 1 ordered", "1 for 450 cents")
	if got, want := exampletest.Decode[order](t, first).Payment, app.Query(t, "provider.db", `SELECT id FROM charges`); got != want {
		t.Errorf("the order was paid by %q, want %q", got, want)
	}
}

func TestADeclinedCardReleasesTheStockForTheNextCustomer(t *testing.T) {
	app, declined := exampletest.Program{}.Serve(t), buy("a", "teapot", "pm_card_chargeDeclined")
	app.Replay(t, declined, app.Send(t, declined, http.StatusPaymentRequired))
	if left := exampletest.Get[map[string]int](t, app, "/stock")["teapot"]; left != 1 {
		t.Errorf("%d teapots are left, want 1", left)
	}
	app.Send(t, buy("b", "teapot", goodCard), http.StatusCreated)
	app.Send(t, buy("c", "teapot", goodCard), http.StatusConflict)
	wantBooks(t, app, "1000 left, 1 reserved, 1 ordered", "1 for 3200 cents")
}

func TestSupportFinishesACheckoutThatItsCardParked(t *testing.T) {
	app, request := exampletest.Program{Env: []string{"ADMIN_PASSWORD=s3cret"}}.Serve(t), buy("k", "tea", parkingCard)
	state := func() core.KeyState { return exampletest.Get[core.KeyStatus](t, app, "/keys?key=k").State }
	app.Send(t, request, http.StatusConflict)
	if got := state(); got != core.KeyParked {
		t.Fatalf("the key is %s", got)
	}
	asSupport := func(password, method, form string) exampletest.Request {
		return exampletest.Request{Method: method, Path: "/admin", Body: form, Header: map[string]string{
			"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte("support:"+password)),
			"Content-Type":  "application/x-www-form-urlencoded",
		}}
	}
	app.Send(t, asSupport("", http.MethodGet, ""), http.StatusUnauthorized)
	page := app.Send(t, asSupport("s3cret", http.MethodGet, ""), http.StatusOK).Body
	id := regexp.MustCompile(`id=[\w.%-]+`).FindString(page)
	if !strings.Contains(page, "other parameters") || id == "" {
		t.Fatalf("the page lacks the job, or its reason:\n%s", page)
	}
	app.Send(t, asSupport("s3cret", http.MethodPost, "do=retry&"+id), http.StatusOK) // after a redirect
	app.Await(t, "sent the receipt of order 1")
	wantBooks(t, app, "999 left, 1 reserved, 1 ordered", "1 for 450 cents")
	if got := state(); got != core.KeyDone {
		t.Errorf("the key is %s", got)
	}
	if app.Terminate(t); app.Wait() != nil {
		t.Error("the shop did not stop cleanly")
	}
}

func TestOrdersWithNoKeyAreChargedApart(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for range 3 {
		app.Send(t, buy("", "tea", goodCard), http.StatusCreated)
	}
	wantBooks(t, app, "997 left, 3 reserved, 3 ordered", "3 for 1350 cents")
}

func TestABadCartReservesNothing(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for _, body := range []string{`{`, `{"item":"tea","quantity":-5,"card":"pm_card_visa"}`, `{"item":"tea","quantity":1}`} {
		app.Send(t, exampletest.Request{Path: "/checkout", Body: body}, http.StatusBadRequest)
	}
	wantBooks(t, app, "1000 left, 0 reserved, 0 ordered", "0 for 0 cents")
}

func TestFiftyCheckoutsThatNobodyRetriesMakeFiftyOfEach(t *testing.T) {
	app := exampletest.Program{Args: []string{"-fail", "0.3", "-finish-after", "1ms"}}.Serve(t)
	var failures atomic.Int64
	var customers errgroup.Group
	for n := range 50 {
		customers.Go(func() error {
			res, err := buy(fmt.Sprint(n), "tea", goodCard).Do(t.Context(), http.DefaultTransport, app.URL)
			if res.Status == http.StatusServiceUnavailable {
				failures.Add(1)
			}
			return err
		})
	}
	if err := customers.Wait(); err != nil || failures.Load() == 0 {
		t.Fatalf("got %v after %d failures, want some failures and no error", err, failures.Load())
	}
	for id := 1; id <= 50; id++ {
		app.Await(t, fmt.Sprintf("sent the receipt of order %d,", id))
	}
	wantBooks(t, app, "950 left, 50 reserved, 50 ordered", "50 for 22500 cents")
}
