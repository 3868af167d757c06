package upgradetest

import (
	"context"
	"fmt"
	"strings"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// besideTheLatestRelease covers what the first release lacks: steps, Do and secrets.
var besideTheLatestRelease = cases{
	"each resumes the other's steps":                 func(d deploy) { resumeEachOthersSteps(d.startBoth()) },
	"each resumes the other's sealed steps":          func(d deploy) { resumeEachOthersSteps(d.startBoth(secret)) },
	"each replays and resumes the other's Do":        func(d deploy) { shareDo(d.startBoth()) },
	"each replays and resumes the other's sealed Do": func(d deploy) { shareDo(d.startBoth(secret)) },
	"a secret is rotated during the upgrade":         rotatesASecret,
}

// both is an old server and a new one, on a database that the old one made.
type both struct {
	deploy
	store                testdb.Store
	oldServer, newServer server
	engine               *core.Engine
}

func (d deploy) startBoth(secrets ...string) both {
	var flags []string
	var config core.Config
	for _, s := range secrets {
		flags, config.Secrets = append(flags, "-secret="+s), append(config.Secrets, []byte(s))
	}
	b := both{deploy: d}
	b.oldServer, _ = d.startOld(flags...)
	b.store = d.db.Open(d)
	config.Store = b.store
	b.newServer, b.engine = d.startNew(config)
	return b
}

func resumeEachOthersSteps(b both) {
	oldStep, newStep := b.oldServer.leaveHalfDone("begun by old"), b.newServer.leaveHalfDone("begun by new")
	for key, step := range map[string]string{"begun by old": oldStep, "begun by new": newStep} {
		downstream, err := b.store.Admin().StepKey(b.Context(), id(key), "prepare")
		shown := b.oldCommand("show", "--scope", caller, "--step", "prepare", key)
		if err != nil || !strings.HasSuffix(step, " "+downstream) || !strings.Contains(shown, downstream) {
			b.Errorf("%s ran%s. Today's key for it is %q, %v, and the old idemkit shows %s", key, step, downstream, err, shown)
		}
	}
	b.newServer.answers("begun by old", 201, byNew+oldStep)
	b.oldServer.answers("begun by new", 201, byOld+newStep)
	b.oldServer.answers("begun by old", 201, byNew+oldStep)
	b.newServer.answers("begun by new", 201, byOld+newStep)
	b.wantCount(b.store, 2, `SELECT count(*) FROM runs`)
}

// doer calls Do in one release, and returns the result or the error's text.
// then is "do" or "do and fail".
type doer func(key, then string) string

func shareDo(b both) {
	inOld := func(key, then string) string {
		_, body := b.oldServer.post(key, then)
		return body
	}
	inNew := func(key, then string) string {
		call := core.Call{Scope: caller, Key: key, Input: []byte("input")}
		result, err := core.Do(b.Context(), b.engine, call, func(ctx context.Context) (string, error) {
			prepared, err := prepare(ctx)
			if err != nil || then == "do and fail" {
				return "", fmt.Errorf("failed%s", prepared)
			}
			return byNew + prepared, recordRun(ctx, key)
		})
		if err != nil {
			return err.Error()
		}
		return result
	}
	for finisher, in := range map[string]struct{ begin, finish doer }{byNew: {inOld, inNew}, byOld: {inNew, inOld}} {
		step := strings.TrimPrefix(in.begin(finisher, "do and fail"), "failed")
		for _, do := range []doer{in.finish, in.begin, in.finish} {
			if got := do(finisher, "do"); got != finisher+step || !strings.Contains(step, "with key") {
				b.Errorf("Do returned %q, want %q", got, finisher+step)
			}
		}
	}
	b.wantCount(b.store, 2, `SELECT count(*) FROM runs`)
}

func rotatesASecret(d deploy) {
	next := strings.ToUpper(secret)
	old, stop := d.startOld("-secret=" + secret)
	old.answers("under the first", 201, byOld)
	store := d.db.Open(d)
	current, _ := d.startNew(core.Config{Store: store, Secrets: [][]byte{[]byte(next), []byte(secret)}})
	current.answers("under the first", 201, byOld)
	current.answers("under the next", 201, byNew)
	old.answers("under the next", 503, "unavailable")
	stop()

	old, _ = d.startOld("-secret="+secret, "-secret="+next)
	old.answers("under the next", 201, byNew)
	d.wantCount(store, 2, `SELECT count(*) FROM runs`)
}
