package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/idemkit/idemkit/core"
)

// The event's id is not unique here, so that only core.Do prevents a second row.
const schema = `CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY, event TEXT NOT NULL, cents INTEGER NOT NULL)`

// event has an id from its producer. Unlike a broker's sequence number, that is
// the same when the producer sends the event again.
type event struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

func parseEvent(data []byte) (e event, err error) {
	if err := json.Unmarshal(data, &e); err != nil {
		return e, fmt.Errorf("the event is not valid JSON: %w", err)
	}
	if !validID.MatchString(e.ID) {
		return e, errors.New("the event needs an id of 1 to 255 letters, digits, hyphens or underscores")
	}
	return e, nil
}

// An id that core.Do refuses would fail on every delivery, so it is refused first.
var validID = regexp.MustCompile(`^[\w-]{1,255}$`)

// record adds the event's row, in the transaction of the core.Do that calls it.
func (e event) record(ctx context.Context) (row int64, err error) {
	tx, err := core.Tx(ctx)
	if err != nil {
		return 0, err
	}
	err = tx.QueryRowContext(ctx, `INSERT INTO ledger (event, cents) VALUES ($1, $2) RETURNING id`, e.ID, e.Cents).Scan(&row)
	return row, err
}
