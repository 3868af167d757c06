package core_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
)

// The values here were computed from docs/reference/format.md, not by this package. If
// one changes, every live key reads as reused after an upgrade.

// noting is a store that notes the claim, and goes no further.
type noting struct {
	core.Store
	claim core.Claim
}

func (n *noting) Claim(_ context.Context, c core.Claim) (core.Record, error) {
	n.claim = c
	return core.Record{State: core.Running}, nil
}

func TestFingerprintsNeverChange(t *testing.T) {
	query := sent{method: "DELETE", target: "/a%2Fb?b=2&a=x%20y&b=1"}
	document := asJSON(`{"b": [1.0, "\u00e9\n"], "a": null}`)
	upload := asMultipart("x", fieldPart("b", "2"), filePart("a", "me.png", "pixels"), fieldPart("a", "1"))
	for _, c := range []struct {
		name    string
		compare core.Comparison
		request sent
		want    string
	}{
		{"no query and no body", core.ByMeaning, sent{}, "72fa4e58fade924113ad72ec7362623dd68477a0ab6a0f6a0a292b722a4eab92"},
		{"a query by meaning", core.ByMeaning, query, "d7f9ee80be25501357d01139ccd5cd5774c0e3fe5affd21573dde6206868a88a"},
		{"a query by bytes", core.ByBytes, query, "ab61d687a525dcc42e56fbf9c15cd97dd31304eec359ce099b00191e03a5911a"},
		{"JSON by meaning", core.ByMeaning, document, "5c13b8fe91feb4c3099a4e6ebfdeee57b167f6e48215ab7186b820fb381ba256"},
		{"JSON by bytes", core.ByBytes, document, "95b54366f6293432475692b380c0010e218c0fed49da4170c3f3a67e41ed0e1b"},
		{"a form by meaning", core.ByMeaning, asForm("b=%7e&a=%c3%a9"), "417ad5dee9a43c473aad54b7289cfeb58820e11a52032f4e7cc254fa7ee84c33"},
		{"a body that waits in a file", core.ByMeaning, sent{body: strings.Repeat("x", 2<<20)}, "2831fafe89a210be5c6b08e43cb67dea6f50f95ee3de348be872135c7134faea"},
		{"multipart by meaning", core.ByMeaning, upload, "d080d1f7b66d6f39892e996ffda712841ad7ba1ec2cee788dce69a9c6326535e"},
		{"multipart by bytes", core.ByBytes, upload, "be67149c505ffff77796993a45f15384ebf62c22013ade6c025f774e1a92d68a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			// A Normalize that edits nothing can be added to a live policy.
			for _, normalize := range []func(*core.Compared){nil, func(*core.Compared) {}} {
				store := new(noting)
				c.request.to(newEngine(t, core.Config{Store: store, Policy: core.Policy{Compare: c.compare, Normalize: normalize}}))
				if got := fmt.Sprintf("%x", store.claim.Fingerprint); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			}
		})
	}
}

func TestTheScopeHashNeverChanges(t *testing.T) {
	if got := fmt.Sprintf("%x", core.HashScope("Bearer demo")); got != "094e044f2a2b9f67f5a092e47463beb0" {
		t.Errorf("got %s", got)
	}
}
