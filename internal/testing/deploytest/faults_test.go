//go:build unix

package deploytest

import (
	"slices"
	"testing"
)

// fault is something that must never happen to a key.
type fault string

const (
	chargedTwice fault = "charged twice"
	wrongAmount  fault = "charged a wrong amount"
	orderedTwice fault = "with two orders"
	orderUnpaid  fault = "with an order that matches no charge"
	answerUntrue fault = "answered 201 with no such order"
	chargeHidden fault = "with a charge that has no order and is not listed for a person"
)

// faults holds the keys that had each.
type faults map[fault][]string

func (f faults) add(kind fault, key string) { f[kind] = append(f[kind], key) }

// check compares what the client, the provider and the shop know of one key.
func (f faults) check(o *order, charges []charge, rows []row) {
	isUnpaid := func(r row) bool { return !slices.ContainsFunc(charges, func(c charge) bool { return c.row == r }) }
	for kind, found := range map[fault]bool{
		chargedTwice: len(charges) > 1,
		wrongAmount:  slices.ContainsFunc(charges, func(c charge) bool { return c.cents != priceOf(o.key) }),
		orderedTwice: len(rows) > 1,
		orderUnpaid:  slices.ContainsFunc(rows, isUnpaid),
		answerUntrue: o.payment != "" && !slices.Contains(rows, row{o.payment, priceOf(o.key)}),
	} {
		if found {
			f.add(kind, o.key)
		}
	}
}

func (f faults) report(t *testing.T) {
	t.Helper()
	t.Logf("%d keys were charged twice, and %d a wrong amount", len(f[chargedTwice]), len(f[wrongAmount]))
}

func (f faults) wantNone(t *testing.T) {
	t.Helper()
	for kind, keys := range f {
		t.Errorf("%d keys %s, such as %q", len(keys), kind, keys[:min(len(keys), 5)])
	}
}
