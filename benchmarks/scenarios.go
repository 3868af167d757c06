package main

import (
	"strings"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/internal/testing/release"
)

// scenario is one kind of work, and the contenders that take turns at it.
type scenario struct {
	name, title string
	table       *table
	// unpublished keeps a scenario off the performance page. It shows among the targets.
	unpublished bool
	effort      effort
	onPostgres  bool
	contenders  []*contender
	comparisons []comparison
}

// effort is how many rounds a scenario gets.
type effort int

const (
	usual  effort = iota
	single        // for a long one
	fewer         // for a slow or minor one
	// paired is for two contenders that differ by less than one round does from
	// the next. They take many short rounds.
	paired
)

func (e effort) rounds(asked int) int {
	return [...]int{usual: asked, single: 1, fewer: min(asked, 3), paired: 3 * asked}[e]
}

type contender struct {
	// id is for flags and files, and name for the tables.
	id, name string
	role     role
	program  program
	args     []string
	play     play

	rounds []round
}

type role int

const (
	peer    role = iota
	subject      // idemkit, as this checkout has it
	variant      // the same in another set-up, or its latest release
)

// charted is the scenario that -chart draws.
const charted = "new"

func allScenarios(s settings) []scenario {
	busy := load.Plan{Connections: 64, Warmup: s.warmup, Duration: s.duration, Idempotent: true}
	lone, once, brief := busy, busy, busy
	lone.Connections = 1
	once.Stored, once.Once = s.stored, true
	brief.Duration /= 2
	return []scenario{
		newKeys(busy),
		minor(race("single", "New keys, 1 connection", idemkit(lone, ""), versus(textbook(lone), 0))),
		minor(race("replay", "Each key replayed once", idemkit(once, ""), versus(inMemory(once), 0))),
		inserts("atomic", "One insert", busy),
		minor(inserts("atomic-single", "One insert, 1 connection", lone)),
		minor(onModernc(busy)),
		threeSteps(busy),
		minor(race("gin", "New keys on gin", idemkit(busy, "-router gin"), versus(bare(busy, "-router gin"), 0))),
		minor(race("echo", "New keys on echo", idemkit(busy, "-router echo"), versus(bare(busy, "-router echo"), 0))),
		minor(onPostgres(busy)),
		streams(lone),
		backlog(s.backlog),
		againstRelease("release-new", brief, "", 0.9),
		againstRelease("release-insert", brief, "-work insert", 0.95),
		againstRelease("release-read-insert", brief, "-work read-insert", 0.8),
		minor(fullStores(s, busy)), // last, because its files stay until the end
	}
}

func minor(s scenario) scenario {
	s.effort = fewer
	return s
}

func serving(id, name string, role role, flags string, play play) *contender {
	return &contender{id: id, name: name, role: role, program: ourServer, args: strings.Fields(flags), play: play}
}

func idemkit(plan load.Plan, flags string) *contender {
	return serving("idemkit", "idemkit", subject, "-middleware sqlite "+flags, steady(plan))
}

func bare(plan load.Plan, flags string) *contender {
	plan.Idempotent = false
	return serving("none", "No idempotency", peer, flags, steady(plan))
}

func inMemory(plan load.Plan) *contender {
	return serving("in-memory", "fiber's in-memory", peer, "-middleware in-memory", steady(plan))
}

func textbook(plan load.Plan) *contender {
	return serving("textbook", "Textbook SQLite", peer, "-middleware textbook", steady(plan))
}

// versus names a rival in a race, with the least ratio that we aim for, or 0.
func versus(rival *contender, atLeast float64) comparison {
	return comparison{figure: perSecond, against: rival, atLeast: atLeast}
}

// race compares the requests a second of ours with each rival's.
func race(name, title string, ours *contender, rivals ...comparison) scenario {
	s := scenario{name: name, title: title, table: loadTable}
	for _, c := range rivals {
		c.of = ours
		s.contenders, s.comparisons = append(s.contenders, c.against), append(s.comparisons, c)
	}
	s.contenders = append(s.contenders, ours)
	return s
}

// limit is the least that any durable middleware must do. It cannot replay.
func limit(plan load.Plan) *contender {
	plan.Idempotent = false
	return serving("limit", "Append and sync", peer, "-middleware append", steady(plan))
}

func newKeys(plan load.Plan) scenario {
	ours, memory, appending := idemkit(plan, ""), inMemory(plan), limit(plan)
	s := race(charted, "New keys", ours,
		versus(bare(plan, ""), 0), versus(memory, 0), versus(appending, 0), versus(textbook(plan), 0))
	sealed := serving("secrets", "idemkit with Secrets", variant, "-middleware sqlite -sealed", steady(plan))
	s.contenders = append(s.contenders, sealed)
	s.comparisons = append(s.comparisons,
		comparison{figure: perSecond, of: appending, against: memory},
		comparison{figure: perSecond, of: sealed, against: ours})
	return s
}

func inserts(name, title string, plan load.Plan) scenario {
	ours := idemkit(plan, "-work insert")
	ours.name = "idemkit, atomic"
	return race(name, title, ours, versus(bare(plan, "-work insert"), 0))
}

// againstRelease gives the same work to this checkout and to the latest release.
func againstRelease(name string, plan load.Plan, flags string, atLeast float64) scenario {
	released := idemkit(plan, flags)
	released.id, released.name, released.role, released.program = "release", "Release "+release.Latest, variant, releasedServer
	s := race(name, name, idemkit(plan, flags), versus(released, atLeast))
	s.effort, s.unpublished = paired, true
	return s
}

// onModernc compares the driver that needs no cgo with the default one.
func onModernc(plan load.Plan) scenario {
	mattn, modernc := idemkit(plan, "-work insert"), idemkit(plan, "-work insert -driver sqlite")
	mattn.id, mattn.name = "mattn", "idemkit on mattn"
	modernc.id, modernc.name, modernc.program = "modernc", "idemkit on modernc", moderncServer
	return race("drivers", "One insert, two drivers", modernc, versus(mattn, 0))
}

func streams(plan load.Plan) scenario {
	s := scenario{name: "stream", title: "1 connection", table: streamTable, effort: fewer}
	unguarded := plan
	unguarded.Idempotent = false
	for _, router := range []string{"fiber", "gin"} {
		none := serving("none-"+router, router+" alone", peer, "-router "+router, streaming(unguarded))
		ours := serving("idemkit-"+router, router+" with idemkit", subject, "-middleware sqlite -router "+router, streaming(plan))
		s.contenders = append(s.contenders, none, ours)
		s.comparisons = append(s.comparisons, comparison{figure: firstEvent, of: ours, against: none, subtracts: true, atMost: 2})
	}
	return s
}

func onPostgres(plan load.Plan) scenario {
	ours := serving("idemkit", "idemkit", subject, "-middleware postgres", steady(plan))
	plan.Idempotent = false
	s := race("postgres", "New keys on PostgreSQL", ours,
		versus(serving("insert-update", "Bare insert, then update", peer, "-middleware insert-update", steady(plan)), 0))
	s.onPostgres = true
	return s
}

// fullStores has a baseline with nothing to sweep, so its ratio includes the sweep's cost.
func fullStores(s settings, plan load.Plan) scenario {
	plan.Warmup += time.Second // A store starts to sweep a second after it opens.
	plan.Duration *= 3         // Checkpoints are slower in a large file, and a round must meet several.
	holding := func(id, format string, f *fullStore) *contender {
		return serving(id, english.Sprintf(format, f.live), variant, "-middleware sqlite", f.play)
	}
	small := holding("small", "%d live", &fullStore{live: min(100_000, s.keys/2), plan: plan})
	large := holding("large", "%d live, sweeping", &fullStore{live: s.keys, expiring: s.expiring, plan: plan})
	return scenario{name: "full", title: "New keys, full store", table: fullTable, contenders: []*contender{small, large},
		comparisons: []comparison{
			{figure: perSecond, of: large, against: small, atLeast: 0.6},
			{figure: peakMemory, of: large, atMost: 64},
			{figure: swept, of: large, atLeast: 1},
		}}
}
