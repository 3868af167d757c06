package shop

import (
	"context"
	"database/sql"
	"errors"
	"log"
)

// Shipper is a worker that sleeps until it is woken, and then ships every parcel
// that it can see. If it is woken before a parcel's commit, it misses that one.
type Shipper struct {
	db    *sql.DB
	woken chan struct{}
}

// NewShipper returns a shipper whose Run begins with the parcels that are waiting.
func NewShipper(db *sql.DB) *Shipper {
	s := &Shipper{db, make(chan struct{}, 1)}
	s.woken <- struct{}{}
	return s
}

// Wake tells the shipper that there is a parcel.
func (s *Shipper) Wake(context.Context) {
	select {
	case s.woken <- struct{}{}:
	default: // It has yet to act on an earlier call.
	}
}

// Run ships parcels until the process ends.
func (s *Shipper) Run() {
	for range s.woken {
		err := s.shipAll(context.Background())
		if !errors.Is(err, sql.ErrNoRows) {
			log.Printf("shipper: %v", err)
		}
	}
}

// shipAll returns sql.ErrNoRows when no parcel is left.
func (s *Shipper) shipAll(ctx context.Context) error {
	for {
		var order int64
		var country string
		err := s.db.QueryRowContext(ctx, `SELECT order_id, country FROM parcels WHERE NOT shipped`).Scan(&order, &country)
		if err != nil {
			return err
		}
		if _, err := s.db.ExecContext(ctx, `UPDATE parcels SET shipped = true WHERE order_id = ?`, order); err != nil {
			return err
		}
		log.Printf("shipped order %d to %s", order, country)
	}
}
