package core_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

func TestNewNamesTheFieldThatItRejects(t *testing.T) {
	for _, c := range []struct {
		field string
		spoil func(*core.Config)
	}{
		{"Config.Store", func(c *core.Config) { c.Store = nil }},
		{"Config.Lease", func(c *core.Config) { c.Lease = -time.Second }},
		{"Config.Lease", func(c *core.Config) { c.Lease = 30 }},
		{"Config.Lease", func(c *core.Config) { c.Lease = math.MaxInt64 }},
		{"Config.MaxRequestBytes", func(c *core.Config) { c.MaxRequestBytes = -1 }},
		{"Config.MaxResponseBytes", func(c *core.Config) { c.MaxResponseBytes = -1 }},
		{"Config.MaxResponseBytes", func(c *core.Config) { c.MaxResponseBytes = 512<<20 + 1 }},
		{"Config.Atomic", func(c *core.Config) { c.Atomic = true }},
		{"Config.TxTimeout", func(c *core.Config) { c.TxTimeout = -1 }},
		{"Config.TxTimeout", func(c *core.Config) { c.TxTimeout = 10*time.Second + 1 }},
		{"Config.Secrets", func(c *core.Config) { c.Secrets = [][]byte{make([]byte, 32), make([]byte, 64)} }},
		{"Config.Secrets", func(c *core.Config) { c.Secrets = [][]byte{nil} }},
		{"Config.Wait", func(c *core.Config) { c.Wait = -1 }},
		{"Config.FinishAfter", func(c *core.Config) { c.FinishAfter = -1 }},
		{"Config.FinishWithin", func(c *core.Config) { c.FinishWithin = -1 }},
		{"Config.JobTimeout", func(c *core.Config) { c.JobTimeout = -1 }},
		{"Config.Build", func(c *core.Config) { c.Build = strings.Repeat("v", 256) }},
		{"Config.RerunAbandoned", func(c *core.Config) { c.RerunAbandoned, c.RefuseAbandoned = true, true }},
		{"Policy.Header", func(c *core.Config) { c.Policy.Header = "Idempotency Key" }},
		{"Policy.ReplayHeader", func(c *core.Config) { c.Policy.ReplayHeader = "Replayed:" }},
		{"Policy.RetryHeader", func(c *core.Config) { c.Policy.RetryHeader = "Retry\n" }},
		{"Policy.Methods", func(c *core.Config) { c.Policy.Methods = []string{"POST, PATCH"} }},
		{"Policy.Methods", func(c *core.Config) { c.Policy.Methods = []string{""} }},
		{"Policy.MaxKeyLength", func(c *core.Config) { c.Policy.MaxKeyLength = -1 }},
		{"Policy.Compare", func(c *core.Config) { c.Policy.Compare = 2 }},
		{"Policy.Retention", func(c *core.Config) { c.Policy.Retention = 24 }},
		{"Policy.Retention", func(c *core.Config) { c.Policy.Retention = math.MaxInt64 }},
		{"Policy.Reused.Status", func(c *core.Config) { c.Policy.Reused.Status = 200 }},
		{"Policy.InProgress.Status", func(c *core.Config) { c.Policy.InProgress.Status = 600 }},
	} {
		t.Run(c.field, func(t *testing.T) {
			config := core.Config{Store: memstore.New()}
			c.spoil(&config)
			if engine, err := core.New(config); engine != nil || err == nil || !strings.HasPrefix(err.Error(), "idemkit: "+c.field+" ") {
				t.Errorf("got %v, want an error about %s", err, c.field)
			}
		})
	}
}

func TestValuesAtTheirLimitsAreAccepted(t *testing.T) {
	engine := newEngine(t, core.Config{
		MaxRequestBytes: math.MaxInt64, MaxResponseBytes: 512 << 20, TxTimeout: 10 * time.Second,
		Policy: core.Policy{Retention: 100 * 365 * 24 * time.Hour},
	})
	sent{body: "a"}.to(engine).is(t, core.Ran)
	sent{body: "a"}.to(engine).is(t, core.Replayed)
	sent{body: "b"}.to(engine).is(t, core.Reused)
}

func TestAPolicyTakesWhatItLacksFromIETF(t *testing.T) {
	methods := []string{"put"}
	engine := newEngine(t, core.Config{Policy: core.Policy{
		Header: "webhook-id", Methods: methods, Reused: core.Refusal{Code: "mismatch"},
	}})
	methods[0] = "GET" // the engine has its own copy

	put := sent{method: "PUT", header: http.Header{"Webhook-Id": {"7"}}}
	put.to(engine).is(t, core.Ran)
	if got := put.to(engine).header.Get("Idempotent-Replayed"); got != "true" {
		t.Errorf("Idempotent-Replayed is %q", got)
	}
	put.body = "changed"
	if got := put.to(engine); got.Status != 422 || got.Code != "mismatch" {
		t.Errorf("a reused key got %d %s, want 422 mismatch", got.Status, got.Code)
	}
}
