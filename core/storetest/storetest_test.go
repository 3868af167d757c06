package storetest_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/storetest"
)

// faulty is a sound store with some of its behaviour replaced.
type faulty struct {
	core.Store
	// edit changes the claim of every call.
	edit  func(*core.Claim)
	claim func(context.Context, core.Claim) (core.Record, error)
	renew func(context.Context, core.Claim) error
	save  func(context.Context, core.Claim, []byte) error
	free  func(context.Context, core.Claim) error
}

func (f *faulty) edited(c core.Claim) core.Claim {
	f.edit(&c)
	return c
}

func (f *faulty) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	return f.claim(ctx, f.edited(c))
}
func (f *faulty) Renew(ctx context.Context, c core.Claim) error { return f.renew(ctx, f.edited(c)) }
func (f *faulty) Free(ctx context.Context, c core.Claim) error  { return f.free(ctx, f.edited(c)) }
func (f *faulty) Save(ctx context.Context, c core.Claim, response []byte) error {
	return f.save(ctx, f.edited(c), response)
}

func editing(edit func(*core.Claim)) func(*faulty) {
	return func(f *faulty) { f.edit = edit }
}

// lookThenClaim tells everyone who arrives within a moment of the winner that
// they won too.
func lookThenClaim(f *faulty) {
	var writing sync.Map
	f.claim = func(ctx context.Context, c core.Claim) (core.Record, error) {
		record, err := f.Store.Claim(ctx, c)
		if record.State == core.Claimed {
			writing.Store(c.ID, true)
			time.Sleep(20 * time.Millisecond)
			writing.Delete(c.ID)
		} else if _, unseen := writing.Load(c.ID); unseen {
			record.State = core.Claimed
		}
		return record, err
	}
}

var faults = map[string]struct {
	caughtBy string
	inject   func(*faulty)
}{
	"ignores the scope":     {"scopes keep one key apart", editing(func(c *core.Claim) { c.ID.Scope = core.ScopeHash{} })},
	"folds case":            {"keys that look alike are different keys", editing(func(c *core.Claim) { c.ID.Key = strings.ToLower(c.ID.Key) })},
	"strips quotes":         {"a key is never read as SQL or as a pattern", editing(func(c *core.Claim) { c.ID.Key = strings.Trim(c.ID.Key, `"`) })},
	"cuts long keys":        {"long keys differ in their last character", editing(func(c *core.Claim) { c.ID.Key = c.ID.Key[:min(len(c.ID.Key), 2700)] })},
	"rounds the owner":      {"every bit of an owner counts", editing(func(c *core.Claim) { c.Owner &^= 1 })},
	"drops the fingerprint": {"a saved key is done for every later claim", editing(func(c *core.Claim) { c.Fingerprint = [32]byte{} })},
	"never takes over":      {"an abandoned record goes only to a claim that names its owner", editing(func(c *core.Claim) { c.Replaces = 0 })},
	"defaults a zero lease": {"a lease of zero leaves the record abandoned", editing(func(c *core.Claim) { c.Lease = max(c.Lease, time.Minute) })},
	"races on a new key":    {"one of many claims wins a new key", lookThenClaim},
	"races on a takeover":   {"one of many claims wins an abandoned key", lookThenClaim},
	"races on an expiry":    {"one of many claims wins an expired key", lookThenClaim},
	"forgets to renew":      {"a renewal puts off the expiry", func(f *faulty) { f.renew = func(context.Context, core.Claim) error { return nil } }},
	"forgets to free":       {"a freed key can be claimed again", func(f *faulty) { f.free = func(context.Context, core.Claim) error { return nil } }},
	"expires under a lease": {"a running record outlasts its retention", editing(func(c *core.Claim) { c.Lease = min(c.Lease, c.Retention) })},
	"cuts responses at NULs": {"a response comes back byte for byte", func(f *faulty) {
		f.save = func(ctx context.Context, c core.Claim, response []byte) error {
			text, _, _ := bytes.Cut(response, []byte{0})
			return f.Store.Save(ctx, c, text)
		}
	}},
	"refuses a second save": {"a repeated save changes nothing", func(f *faulty) {
		f.save = func(ctx context.Context, c core.Claim, response []byte) error {
			return errors.Join(f.Store.Renew(ctx, c), f.Store.Save(ctx, c, response))
		}
	}},
	"frees for anyone": {"an old owner harms nothing", func(f *faulty) {
		var owners sync.Map
		f.claim = func(ctx context.Context, c core.Claim) (core.Record, error) {
			record, err := f.Store.Claim(ctx, c)
			if record.State == core.Claimed {
				owners.Store(c.ID, c)
			}
			return record, err
		}
		f.free = func(ctx context.Context, c core.Claim) error {
			current, _ := owners.LoadOrStore(c.ID, c)
			_ = f.Store.Free(ctx, current.(core.Claim))
			return core.ErrClaimLost
		}
	}},
	"claims, then reports a cancellation": {"a cancelled claim leaves no key stuck", func(f *faulty) {
		f.claim = func(ctx context.Context, c core.Claim) (core.Record, error) {
			record, err := f.Store.Claim(ctx, c)
			return record, errors.Join(err, ctx.Err())
		}
	}},
}

type brokenStore struct {
	caughtBy string
	open     func(*testing.T) core.Store
}

// A failing suite fails its whole process, so each fault gets a process.
func TestCatchesAStoreThat(t *testing.T) {
	broken := maps.Clone(optionalFaults)
	maps.Copy(broken, jobFaults)
	maps.Copy(broken, keyFaults)
	for name, fault := range faults {
		broken[name] = brokenStore{fault.caughtBy, func(*testing.T) core.Store {
			s := memstore.New()
			f := &faulty{s, func(*core.Claim) {}, s.Claim, s.Renew, s.Save, s.Free}
			fault.inject(f)
			return f
		}}
	}
	const variable = "STORETEST_FAULT"
	if name := os.Getenv(variable); name != "" {
		storetest.Run(t, broken[name].open)
		return
	}
	parent := t.Name()
	for name, fault := range broken {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && (name == "ignores the timeout" || name == "looks up in a transaction") {
				t.Skip("the check waits for 10 s")
			}
			t.Parallel()
			check := parent + "/store/" + strings.ReplaceAll(fault.caughtBy, " ", "_")
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+regexp.QuoteMeta(check))
			child.Env = append(os.Environ(), variable+"="+name)
			output, err := child.CombinedOutput()
			if err == nil || !bytes.Contains(output, []byte("--- FAIL: "+check)) || bytes.Contains(output, []byte("panic:")) {
				t.Errorf("want a failure of %q, got %v:\n%s", fault.caughtBy, err, output)
			}
		})
	}
}
