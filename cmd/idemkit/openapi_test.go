package main_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// internal/testing/interop/openapi validates real answers against what the command prints.

func TestOpenAPIHasEveryCodeThatCoreDeclares(t *testing.T) {
	source, err := os.ReadFile("../../core/event.go")
	testdb.Must(t, err)
	codes := regexp.MustCompile(`\tCode\w+ += ("\w+")`).FindAllSubmatch(source, -1)
	if len(codes) == 0 {
		t.Fatal("the codes have moved out of core/event.go")
	}
	o := newOperator(t, "")
	printed := o.sees(with("openapi")) + o.sees(with("openapi", "--policy", "QX"))
	for _, code := range codes {
		if !strings.Contains(printed, string(code[1])) {
			t.Errorf("the code %s is missing: add its answer to Policy.answers in core", code[1])
		}
	}
}

func TestOpenAPIDescribesStatus(t *testing.T) {
	source, err := os.ReadFile("../../core/status.go")
	testdb.Must(t, err)
	want := []string{"IdempotencyKeyStatus", `"delete"`, "only if the server is in atomic mode"}
	for _, state := range regexp.MustCompile(`KeyState = ("\w+")`).FindAllSubmatch(source, -1) {
		want = append(want, string(state[1]))
	}
	if len(want) == 3 {
		t.Fatal("the states have moved out of core/status.go")
	}
	newOperator(t, "").sees(with("openapi"), want...)
}

func TestOpenAPIFollowsItsFlags(t *testing.T) {
	o := newOperator(t, "")
	o.sees(with("openapi", "--policy", "stripe"), `"in": "header", "required": false`, "Stripe-Should-Retry")
	o.sees(with("openapi", "--required"), `"in": "header", "required": true`, "application/problem+json")
	o.fails(with("openapi", "--policy", "strpe"), "ietf, qx, rumo, stripe")
	o.fails(with("openapi", "stripe"), "only flags")
}
