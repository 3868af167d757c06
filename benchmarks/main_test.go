package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
)

// briefly runs scenarios for their checks alone: the figures mean nothing.
func briefly(t *testing.T, s settings) (report string) {
	t.Helper()
	s.rounds, s.duration, s.keys, s.expiring, s.dir = 1, 100*time.Millisecond, 100, 50, t.TempDir()
	var out strings.Builder
	if err := run(t.Context(), s, &out); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("the run left %v behind", left)
	}
	return out.String()
}

func TestEveryContenderAnswersRightlyAndIsReported(t *testing.T) {
	dir := t.TempDir()
	s := settings{scenarios: strings.Replace(scenarioNames(), ",postgres", "", 1), chart: filepath.Join(dir, "chart.svg"), profiles: dir}
	report := briefly(t, s)
	for _, want := range []string{"fiber's in-memory", "12× or more", "New keys on echo", "100 live, sweeping", "disk bytes a key"} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
	if chart, err := os.ReadFile(s.chart); err != nil || !strings.Contains(string(chart), "textbook SQLite") {
		t.Errorf("the chart lacks a contender: %v", err)
	}
	if profile, err := os.ReadFile(filepath.Join(dir, "new-1.prof")); len(profile) == 0 {
		t.Errorf("there is no profile: %v", err)
	}
}

func TestThePostgreSQLContendersAnswerRightly(t *testing.T) {
	pgtest.Require(t)
	if report := briefly(t, settings{scenarios: "postgres"}); !strings.Contains(report, "bare insert, then update") {
		t.Errorf("the report lacks the peer:\n%s", report)
	}
}

func TestATargetIsJudgedOnMedians(t *testing.T) {
	at := func(name string, rates ...float64) *contender {
		c := &contender{name: name}
		for _, rate := range rates {
			c.rounds = append(c.rounds, round{Result: load.Result{PerSecond: rate}})
		}
		return c
	}
	ours, peer := at("ours", 9000, 1, 3000), at("peer", 1000, 3000)
	for _, c := range []struct {
		target target
		want   []string
	}{
		{target{perSecond, ours, peer, 1.5, 0}, []string{"peer", "1.50×", "1.5× or more", "yes"}},
		{target{perSecond, ours, peer, 2, 0}, []string{"peer", "1.50×", "2× or more", "NO"}},
		{target{perSecond, ours, nil, 0, 150}, []string{"", "3,000", "150 or less", "NO"}},
	} {
		if got := c.target.cells()[1:]; !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAnUnknownScenarioIsNamed(t *testing.T) {
	if _, err := chooseScenarios(settings{scenarios: "new,old"}); err == nil || !strings.Contains(err.Error(), `"old"`) {
		t.Errorf("got %v", err)
	}
}
