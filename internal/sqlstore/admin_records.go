package sqlstore

import (
	"context"
	"fmt"
	"iter"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

func (r record) entry() core.Entry {
	abandonedKey := r.found == core.Abandoned && r.id.Job() == ""
	e := core.Entry{
		ID: r.id, State: r.found, LeaseEnds: timeOf(r.LeaseEnds), Expires: timeOf(r.KeptUntil), FirstSeen: timeOf(r.firstSeen),
		ResponseBytes: len(r.Response), Attempts: int(r.attempts), Route: string(r.route), Steps: r.steps,
		HalfDone: abandonedKey && r.seedBytes > 0, Cancelled: r.State == Cancelled, Parked: r.isParked(),
		OutcomeUnknown: abandonedKey && r.State == Open && !r.HasSteps && (r.Recovery == core.RecoverByHand || r.Recovery == ""),
	}
	e.Reason, e.ReasonSealed = r.whyParked()
	if len(r.Response) == 0 {
		return e
	}
	_, isCall := r.id.CallKey()
	isCall = isCall || r.id.Job() != ""
	switch kind, content, _ := payload.Decode(r.Response, r.Fingerprint[:]); {
	case kind == payload.Sealed:
		e.Sealed = true
	case kind == payload.Response && !isCall:
		response, err := payload.ParseResponse(content)
		e.Status, e.Damaged = response.Status, err != nil
	default:
		e.Damaged = kind != payload.Result || !isCall
	}
	return e
}

func (r record) whyParked() (text string, sealed bool) {
	switch kind, content, _ := payload.Decode(r.reason, []byte(payload.ReasonBinding)); {
	case len(r.reason) == 0, kind == payload.Reason:
		return string(content), false
	case kind == payload.Sealed:
		return "", true
	}
	return "the stored reason is damaged", false
}

// entries yields the records that a condition selects from the whole table.
func (a Admin) entries(ctx context.Context, where func(*params) string) iter.Seq2[core.Entry, error] {
	return func(yield func(core.Entry, error) bool) {
		v, err := a.view(ctx)
		if err != nil {
			yield(core.Entry{}, err)
			return
		}
		for r, err := range v.each(ctx, query{where: where, responses: true, wholeTable: true}) {
			if !yield(r.entry(), err) {
				return
			}
		}
	}
}

// isListed selects the unfinished records, but for the owed jobs.
const isListed = `(state = 'open' OR state = 'parked_key')`

// List implements [core.Admin].
func (a Admin) List(ctx context.Context) iter.Seq2[core.Entry, error] {
	return a.entries(ctx, func(*params) string { return isListed + ` ORDER BY lease_ends` })
}

// Find implements [core.Admin]. An index on the key would cost every request.
func (a Admin) Find(ctx context.Context, key string) iter.Seq2[core.Entry, error] {
	ofCall := core.Call{Key: key}.ID().Key
	candidates := a.entries(ctx, func(p *params) string { // A job's key ends with its caller's.
		return fmt.Sprintf(`(%s IN (%s, %s) OR substr(%[1]s, 1, %[4]d) = %s AND substr(%[1]s, length(%[1]s) + 1 - %[6]d) = %[2]s) ORDER BY scope, key`,
			a.KeyBytes, p.add([]byte(key)), p.add([]byte(ofCall)), len(payload.JobPrefix), p.add([]byte(payload.JobPrefix)), len(key))
	})
	return func(yield func(core.Entry, error) bool) {
		for entry, err := range candidates {
			caller := payload.CallerKey(entry.ID.Key)
			if (err != nil || caller == key || caller == ofCall) && !yield(entry, err) {
				return
			}
		}
	}
}

// Show implements [core.Admin].
func (a Admin) Show(ctx context.Context, id core.ID) (core.Entry, error) {
	v, r, err := a.one(ctx, id)
	if err != nil {
		return core.Entry{}, err
	}
	items, err := v.items(ctx, []record{r})
	if err != nil {
		return core.Entry{}, err
	}
	return items[0].Entry, nil
}
