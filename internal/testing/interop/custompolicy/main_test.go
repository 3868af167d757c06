package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

const secret = "the sender's secret"

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func start(t *testing.T) *exampletest.Process {
	return exampletest.Program{Env: []string{"WEBHOOK_SECRET=" + base64.StdEncoding.EncodeToString([]byte(secret))}}.Serve(t)
}

func wantRows(t *testing.T, app *exampletest.Process, table, want string) {
	t.Helper()
	if got := app.Query(t, "custompolicy.db", "SELECT count(*) FROM "+table); got != want {
		t.Errorf("%s has %s rows, want %s", table, got, want)
	}
}

func payment(id, body string) exampletest.Request {
	return exampletest.Request{Path: "/payments", Body: body, Header: map[string]string{"X-Request-Id": id}}
}

func TestAPaymentIsTheSameWhateverItsSentAt(t *testing.T) {
	app, id := start(t), strings.Repeat("k", 64)
	first := app.Send(t, payment(id, `{"cents":5,"to":9007199254740993,"sent_at":"12:00"}`), http.StatusCreated)
	app.Replay(t, payment(id, `{"sent_at":"12:01", "to":9007199254740993, "cents":5}`), first)
	app.Send(t, payment(id, `{"cents":5,"to":9007199254740992,"sent_at":"12:00"}`), http.StatusPreconditionFailed)
	app.Send(t, payment(id+"k", `{"cents":5}`), http.StatusBadRequest)
	wantRows(t, app, "payments", "1")
}

func TestADeclineIsStoredButAnInvalidPaymentFreesItsKey(t *testing.T) {
	app, large := start(t), payment("a", `{"cents":100001}`)
	app.Replay(t, large, app.Send(t, large, http.StatusPaymentRequired))
	app.Send(t, payment("b", `{"cents":`), http.StatusUnprocessableEntity)
	app.Send(t, payment("b", `{"cents":5}`), http.StatusCreated)
	wantRows(t, app, "payments", "1")
}

func TestAnErrorComesInOurOwnFormAndTheClientsLanguage(t *testing.T) {
	app := start(t)
	for accept, want := range map[string]string{"pt-BR,en;q=0.5": "Envie um valor único", "en,pt;q=0.5": "This request needs", "": "This request needs"} {
		// The usual header is not this API's.
		r := exampletest.Request{Path: "/payments", Key: "k", Body: `{"cents":5}`, Header: map[string]string{"Accept-Language": accept}}
		got := exampletest.Decode[map[string]string](t, app.Send(t, r, http.StatusBadRequest))
		if got["error_code"] != "idempotency_key_missing" || !strings.HasPrefix(got["message"], want) {
			t.Errorf("with Accept-Language %q the error is %v, want %q", accept, got, want)
		}
	}
}

func delivery(t *testing.T, signingKey, id, body string, at time.Time) exampletest.Request {
	sender, err := webhooks.NewWebhookRaw([]byte(signingKey))
	if err != nil {
		t.Fatal(err)
	}
	signature, err := sender.Sign(id, at, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return exampletest.Request{Path: "/webhooks", Body: body, Header: map[string]string{
		"webhook-id": id, "webhook-timestamp": fmt.Sprint(at.Unix()), "webhook-signature": signature}}
}

func TestAWebhookIsReceivedOnceAndOnlyFromItsSender(t *testing.T) {
	app, now := start(t), time.Now()
	app.Send(t, delivery(t, "another secret", "msg_1", `{}`, now), http.StatusBadRequest)
	first := app.Send(t, delivery(t, secret, "msg_1", `{"attempt":1}`, now.Add(-time.Minute)), http.StatusNoContent)
	app.Replay(t, delivery(t, secret, "msg_1", `{"attempt":2}`, now), first)
	app.Send(t, delivery(t, "another secret", "msg_1", `{}`, now), http.StatusBadRequest)

	// A payer cannot use up the id of an event to come.
	taken := payment("msg_2", `{"cents":5}`)
	taken.Header["Authorization"] = "webhooks"
	app.Send(t, taken, http.StatusCreated)
	app.Send(t, delivery(t, secret, "msg_2", `{"attempt":1}`, now), http.StatusNoContent)
	wantRows(t, app, "inbox", "2")
}
