package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/idemkit/idemkit/core"
)

// section is the part of [Admin.Attention] that has one concern.
type section struct {
	concern core.Concern
	state   State
	// If only some records of that state belong, belongs says which, and the
	// condition that only returns spares it most of the others.
	belongs func(core.Entry) bool
	only    func(*params) string
}

func (a Admin) sections() []section {
	return []section{
		{concern: core.ConcernParkedJob, state: Parked},
		{
			concern: core.ConcernUnknownOutcome, state: Open, belongs: func(e core.Entry) bool { return e.OutcomeUnknown },
			only: func(*params) string { return `coalesce(recovery, 'by_hand') = 'by_hand' AND NOT ` + a.hasSteps() },
		},
		{concern: core.ConcernParkedKey, state: ParkedKey},
		{
			concern: core.ConcernHalfDone, state: Open, belongs: func(e core.Entry) bool { return e.HalfDone },
			only: func(*params) string { return a.seedBytes() + ` > 0` },
		},
		{concern: core.ConcernUnfinishedJob, state: Owed},
	}
}

// cursor is the last item of a page.
type cursor struct {
	section int
	position
}

func (c cursor) String() string { return fmt.Sprintf("%d.%d.%x", c.section, c.firstSeen, c.digest) }

func parseCursor(text string, sections int) (c cursor, err error) {
	if text == "" {
		return c, nil
	}
	var digest []byte
	_, err = fmt.Sscanf(text, "%d.%d.%x", &c.section, &c.firstSeen, &digest)
	copy(c.digest[:], digest)
	if err != nil || c.section < 0 || c.section >= sections || c.String() != text {
		return c, core.ErrBadCursor
	}
	return c, nil
}

// Attention implements [core.Admin].
func (a Admin) Attention(ctx context.Context, after string, limit int) (items []core.Item, next string, err error) {
	if limit <= 0 {
		return nil, "", fmt.Errorf("idemkit: a page needs a limit of at least 1, not %d", limit)
	}
	sections := a.sections()
	last, err := parseCursor(after, len(sections))
	if err != nil {
		return nil, "", err
	}
	for i, from := last.section, last.position; i < len(sections); i, from = i+1, (position{}) {
		s := sections[i]
		w := walk{state: s.state, only: s.only, after: from, pageSize: min(limit, adminBatch) + 1}
		err := a.pages(ctx, w, func(v view, page []record) error {
			page = slices.DeleteFunc(page, func(r record) bool { return s.belongs != nil && !s.belongs(r.entry()) })
			fitting := page[:min(len(page), limit-len(items))]
			described, err := v.items(ctx, fitting)
			for j, item := range described {
				item.Concern, last = s.concern, cursor{i, fitting[j].position()}
				items = append(items, item)
			}
			if err == nil && len(fitting) < len(page) {
				return errStopped
			}
			return err
		})
		if errors.Is(err, errStopped) {
			return items, last.String(), nil
		} else if err != nil {
			return nil, "", err
		}
	}
	return items, "", nil
}

// items describes records, each with the step that was cut short. It sets no Concern.
func (v view) items(ctx context.Context, records []record) ([]core.Item, error) {
	outlines, err := v.outlines(ctx, records)
	if err != nil {
		return nil, err
	}
	items := make([]core.Item, len(records))
	for i, r := range records {
		item := &items[i]
		item.Entry = r.entry()
		for _, step := range describeSteps(r.id, outlines[r.digest]) {
			if step.Finished.IsZero() && !step.IsJob {
				item.Entry.CutShort = step
			}
		}
		if r.id.Job() != "" {
			item.Job = r.jobEntry(item.Entry)
		}
	}
	return items, nil
}
