package idemadmin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/idemkit/idemkit/core"
)

// pageSize is small because each card reads its own steps.
const pageSize = 20

// view is all that the template shows.
type view struct {
	Title, Notice, Problem string
	// Note explains a view that has no cards, or not all of them.
	Note   string
	Search string
	Ask    *question
	Cards  []card
	// Next is the cursor of the list's next page.
	Next string
}

// question asks whether to carry out an action on the subject that Token names.
type question struct {
	*action
	Token, Job string
}

// read returns the view that a query names.
func (h *handler) read(ctx context.Context, query url.Values) (shown view, err error) {
	switch {
	case query.Has("ask"):
		return h.ask(ctx, query.Get("ask"), query.Get("id"))
	case query.Has("id"):
		shown, err = h.show(ctx, query.Get("id"))
	case query.Get("key") != "":
		shown, err = h.find(ctx, query.Get("key"))
	default:
		shown, err = h.list(ctx, query.Get("after"))
	}
	if done := actions[query.Get("did")]; done != nil {
		shown.Notice = done.Done
	} else if n, err := strconv.ParseUint(query.Get("retried"), 10, 64); err == nil {
		shown.Notice = fmt.Sprintf("Parked jobs retried: %d.", n)
	}
	return shown, err
}

var headings = map[core.Concern]string{
	core.ConcernParkedJob:      "Parked jobs",
	core.ConcernUnknownOutcome: "Keys whose outcome is unknown",
	core.ConcernParkedKey:      "Parked keys",
	core.ConcernHalfDone:       "Half-done keys",
	core.ConcernUnfinishedJob:  "Unfinished jobs",
}

// list is the first view. It calls nothing that reads the whole table.
func (h *handler) list(ctx context.Context, after string) (view, error) {
	items, next, err := h.admin.Attention(ctx, after, pageSize)
	if err != nil {
		return view{}, err
	}
	shown := view{Title: "Needs attention", Next: next}
	for i, item := range items {
		r := keyRecord(item.Entry)
		if item.Entry.ID.Job() != "" {
			r = jobRecord(item.Job)
		}
		c, err := h.card(ctx, callerOf(item.Entry.ID), []record{r})
		if err != nil {
			return view{}, err
		}
		if i == 0 || item.Concern != items[i-1].Concern {
			c.Heading = headings[item.Concern]
		}
		shown.Cards = append(shown.Cards, c)
	}
	if len(items) == 0 && after != "" {
		shown.Title, shown.Note = "End of the list", "Earlier pages may still hold work."
	} else if len(items) == 0 {
		shown.Title, shown.Note = "Nothing needs attention", "No job is parked or unfinished, and no key waits for a person."
	}
	return shown, nil
}

func (h *handler) show(ctx context.Context, token string) (view, error) {
	s, err := parseSubject(nil, token)
	if err != nil {
		return view{}, err
	}
	c, err := h.load(ctx, s.id)
	return view{Title: "Key", Cards: []card{c}}, err
}

// find shows a key under each scope that has it.
func (h *handler) find(ctx context.Context, key string) (view, error) {
	shown := view{Title: "Search results", Search: key}
	var ids []core.ID
	for entry, err := range h.admin.Find(ctx, key) { // The loop holds a connection, so the cards are loaded after it.
		if err != nil {
			return view{}, err
		}
		if id := callerOf(entry.ID); !slices.Contains(ids, id) {
			if len(ids) == pageSize {
				shown.Note = fmt.Sprintf("More than %d callers have used this key. The command idemkit find lists them all.", pageSize)
				break
			}
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if c, err := h.load(ctx, id); err == nil {
			shown.Cards = append(shown.Cards, c)
		} else if !errors.Is(err, core.ErrNotFound) {
			return view{}, err
		}
	}
	if len(shown.Cards) > 0 {
		return shown, nil
	}
	if trimmed := strings.TrimSpace(key); trimmed != key && trimmed != "" { // as when pasted from an email
		return h.find(ctx, trimmed)
	}
	shown.Title, shown.Note = "No such key", "It never came, or it failed and was freed, or it has expired or been released."
	return shown, nil
}

// callerOf returns the ID of the request or Do that ran a job, and any other ID as it is.
func callerOf(id core.ID) core.ID {
	key, isCall := id.CallKey()
	if isCall {
		key = core.Call{Key: key}.ID().Key
	}
	return core.ID{Scope: id.Scope, Key: key}
}
