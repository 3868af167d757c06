package crm

import (
	"maps"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

var requestsByOutcome = regexp.MustCompile(`(?m)^idemkit_requests_total\{.*outcome="(\w+)".*\} (\d+)$`)

func TestAScrapeCountsTheRequestsThatWereSent(t *testing.T) {
	onEachRouter(t, func(t *testing.T, framework string) {
		app := start(t, framework, "-policy", "qx")
		for _, c := range []struct {
			request       request
			status, times int
		}{
			{create("private-key-1", 1), 201, 3},
			{create("private-key-2", 2), 201, 4},
			{create("private-key-1", 3), 422, 3},
			{create(strings.Repeat("k", 256), 4), 400, 4},
			{request{Path: contactsPath, Key: "private-key-3", Body: "{"}, 400, 1}, // QX does not store a 400
			{create("", 5), 201, 1},
		} {
			for range c.times {
				app.Send(t, c.request, c.status)
			}
		}

		page := app.Send(t, request{Method: http.MethodGet, Path: "/metrics"}, http.StatusOK).Body
		got := map[string]string{}
		for _, match := range requestsByOutcome.FindAllStringSubmatch(page, -1) {
			got[match[1]] += match[2]
		}
		want := map[string]string{"ran": "2", "replayed": "5", "reused": "3", "refused": "4", "freed": "1"}
		if !maps.Equal(got, want) {
			t.Errorf("the scrape counts %v, want %v", got, want)
		}
		if strings.Contains(page, "private-key") || strings.Contains(page, `"demo"`) {
			t.Errorf("the scrape shows a key or a caller:\n%s", page)
		}
	})
}
