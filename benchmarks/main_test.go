package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/release"
)

// briefly runs scenarios for their checks alone: the figures mean nothing.
func briefly(t *testing.T, s settings) (report string) {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the servers")
	}
	s.rounds, s.duration, s.dir = 1, 50*time.Millisecond, t.TempDir()
	s.keys, s.expiring, s.stored, s.backlog = 100, 50, 100, 150
	var out strings.Builder
	if err := run(t.Context(), s, &out); errors.Is(err, release.ErrNoHistory) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("the run left %v behind", left)
	}
	return out.String()
}

func TestEveryContenderAnswersRightlyAndIsReported(t *testing.T) {
	dir := t.TempDir()
	s := settings{scenarios: strings.NewReplacer(",postgres", "", ",steps", "").Replace(scenarioNames()), build: dir}
	if report := briefly(t, s); report != "" {
		t.Errorf("-build measured:\n%s", report)
	}
	s.build, s.built, s.chart, s.profiles = "", dir, filepath.Join(dir, "chart.svg"), dir
	_, summary, _ := strings.Cut(briefly(t, s), "# All figures")
	figures, targets, _ := strings.Cut(summary, "## Targets")
	for _, want := range []string{"fiber's in-memory", "Append and sync", "gin with idemkit", "idemkit on modernc", "150 queued", "100 live, sweeping"} {
		if !strings.Contains(figures, want) {
			t.Errorf("the figures lack %q:\n%s", want, figures)
		}
	}
	if strings.Contains(figures, release.Latest) || strings.Count(targets, release.Latest) != 3 {
		t.Errorf("the comparisons with the release are not among the targets alone:\n%s", summary)
	}
	if chart, err := os.ReadFile(s.chart); err != nil || !strings.Contains(string(chart), "Textbook SQLite") {
		t.Errorf("the chart lacks a contender: %v", err)
	}
	if profile, err := os.ReadFile(filepath.Join(dir, "new-idemkit-1.prof")); len(profile) == 0 {
		t.Errorf("there is no profile: %v", err)
	}

	t.Run("on PostgreSQL", func(t *testing.T) {
		pgtest.Require(t)
		if report := briefly(t, settings{scenarios: "postgres", built: dir}); !strings.Contains(report, "Bare insert, then update") {
			t.Errorf("the report lacks the peer:\n%s", report)
		}
	})
	// DBOS is left to the benchmark itself, because it takes long to compile.
	t.Run("with steps", func(t *testing.T) {
		report := briefly(t, settings{scenarios: "steps", contenders: "idemkit,job", built: dir})
		if !strings.Contains(report, "idemkit, plain steps") || !strings.Contains(report, "idemkit, a job") {
			t.Errorf("the report lacks the steps:\n%s", report)
		}
	})
}

func TestATargetIsJudgedOnTheMedianRound(t *testing.T) {
	at := func(name string, rates ...float64) *contender {
		c := &contender{name: name}
		for _, rate := range rates {
			c.rounds = append(c.rounds, round{Result: load.Result{PerSecond: rate}})
		}
		return c
	}
	ours, rival := at("ours", 9000, 1, 3000), at("rival", 1000, 3000, 2000)
	for _, c := range []struct {
		comparison
		want []string
	}{
		{comparison{perSecond, ours, rival, 1.5, 0, false}, []string{"1.50×", "1.5 or more", "yes"}},
		{comparison{perSecond, ours, rival, 2, 0, false}, []string{"1.50×", "2 or more", "NO"}},
		{comparison{perSecond, ours, rival, 0, 2, true}, []string{"+1000.00", "2 or less", "NO"}},
		{comparison{perSecond, ours, nil, 0, 150, false}, []string{"3,000", "150 or less", "NO"}},
	} {
		if got := slices.Concat([]string{c.result()}, c.verdict()); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestTheIntervalOfAMedianIsTheSignTests(t *testing.T) {
	for n, want := range map[int][2]float64{1: {}, 5: {}, 6: {1, 6}, 15: {4, 12}, 30: {10, 21}, 100: {40, 61}} {
		ranks := make([]float64, n)
		for i := range ranks {
			ranks[i] = float64(i + 1)
		}
		if low, high, ok := medianInterval(ranks); [2]float64{low, high} != want || ok != (n >= 6) {
			t.Errorf("%d values gave ranks %v to %v, %t; want %v", n, low, high, ok, want)
		}
	}
}

func TestAnUnknownScenarioOrContenderIsNamed(t *testing.T) {
	for _, s := range []settings{{scenarios: "new,old"}, {contenders: "idemkit,old"}} {
		if _, err := chooseScenarios(s); err == nil || !strings.Contains(err.Error(), `"old"`) {
			t.Errorf("%+v gave %v", s, err)
		}
	}
}

func TestARunReplacesEveryTableOfThePerformancePageAndNothingElse(t *testing.T) {
	before, err := os.ReadFile("../docs/reference/performance.md")
	path := filepath.Join(t.TempDir(), "page.md")
	if err := errors.Join(err, os.WriteFile(path, before, 0o600)); err != nil {
		t.Fatal(err)
	}
	sections := figuresOf()
	for i := range sections {
		sections[i].table = "| new |\n"
	}
	if err := updatePage(path, sections); err != nil {
		t.Fatal(err)
	}
	want := regexp.MustCompile(`(?m)(^\|.*\n)+`).ReplaceAllString(string(before), "| new |\n")
	if after, err := os.ReadFile(path); string(after) != want {
		t.Errorf("got %v and the page:\n%s", err, after)
	}
}
