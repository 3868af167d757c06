package main

import (
	"strings"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

// scenario is one kind of work, and the contenders that take turns at it.
type scenario struct {
	name, title string
	table       *table
	// maxRounds, if set, keeps a slow or minor scenario from taking much of the run.
	maxRounds   int
	onPostgres  bool
	contenders  []*contender
	comparisons []comparison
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
	variant      // the same in another set-up, or its first release
)

// comparison is a figure of one contender, or with against, its ratio to
// another's. It has at most one bound, which is its target.
type comparison struct {
	figure          figure
	of, against     *contender
	atLeast, atMost float64
}

// charted is the scenario that -chart draws.
const charted = "new"

const mib = 1 << 20

func allScenarios(s settings) []scenario {
	busy := load.Plan{Connections: 64, Warmup: s.warmup, Duration: s.duration, Idempotent: true}
	lone, once, again := busy, busy, busy
	lone.Connections = 1
	once.Stored, once.Once = s.stored, true
	again.Stored = 1000
	return []scenario{
		newKeys(busy),
		race("single", "New keys, 1 connection", idemkit(lone, ""), versus(textbook(lone), 0), versus(released(lone, ""), 0)),
		race("replay", "Each key replayed once", idemkit(once, ""), versus(inMemory(once), 0.75), versus(released(once, ""), 0)),
		minor(race("repeat", "1,000 keys replayed often", idemkit(again, ""), versus(inMemory(again), 0))),
		withJoined(inserts("atomic", "One insert", busy, 2.5), busy),
		inserts("atomic-single", "One insert, 1 connection", lone, 0.7),
		threeSteps(busy),
		minor(race("gin", "New keys on gin", idemkit(busy, "-router gin"), versus(bare(busy, "-router gin"), 0))),
		minor(race("echo", "New keys on echo", idemkit(busy, "-router echo"), versus(bare(busy, "-router echo"), 0))),
		minor(onPostgres(busy)),
		oneRequest(s.calls),
		checkouts(s.burst),
		members(s.body),
		largeBodies(s.burst, s.body),
		largeResponses(s.burst),
		fullStores(s, busy), // last, because its files stay until the end
	}
}

func minor(s scenario) scenario {
	s.maxRounds = 3
	return s
}

func serving(id, name string, role role, flags string, play play) *contender {
	return &contender{id: id, name: name, role: role, program: ourServer, args: strings.Fields(flags), play: play}
}

func idemkit(plan load.Plan, flags string) *contender {
	return serving("idemkit", "idemkit", subject, "-middleware sqlite "+flags, steady(plan))
}

// released takes the flags of the first release's own server.
func released(plan load.Plan, flags string) *contender {
	c := serving("release", "First release", variant, "-middleware sqlite "+flags, steady(plan))
	c.program = releasedServer
	return c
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

func newKeys(plan load.Plan) scenario {
	ours := idemkit(plan, "")
	s := race(charted, "New keys", ours,
		versus(bare(plan, ""), 0), versus(inMemory(plan), 0), versus(textbook(plan), 0), versus(released(plan, ""), 1.3))
	sealed := serving("secrets", "idemkit with Secrets", variant, "-middleware sqlite -sealed", steady(plan))
	do := serving("do", "Do, 64 goroutines", variant, "-middleware sqlite", inProcess(plan))
	s.contenders = append(s.contenders, sealed, do)
	s.comparisons = append(s.comparisons,
		comparison{figure: perSecond, of: sealed, against: ours, atLeast: 0.9},
		comparison{figure: perSecond, of: do, against: ours, atLeast: 1.3})
	return s
}

func inserts(name, title string, plan load.Plan, atLeast float64) scenario {
	ours := idemkit(plan, "-work insert")
	ours.name = "idemkit, atomic"
	return race(name, title, ours, versus(bare(plan, "-work insert"), atLeast), versus(released(plan, "-insert"), 0))
}

// withJoined adds to a race of inserts the same insert through JoinedDB.
func withJoined(s scenario, plan load.Plan) scenario {
	joined := serving("joined", "idemkit, JoinedDB", variant, "-middleware sqlite -work joined", steady(plan))
	s.contenders = append(s.contenders, joined)
	s.comparisons = append(s.comparisons, comparison{figure: perSecond, of: joined, against: s.comparisons[0].of, atLeast: 0.85})
	return s
}

func threeSteps(plan load.Plan) scenario {
	engine := &contender{id: "dbos", name: "DBOS on SQLite", program: dbosServer, play: steady(plan)}
	return race("steps", "Three steps", idemkit(plan, "-work steps"), versus(engine, 20))
}

func checkouts(requests int) scenario {
	ours := serving("idemkit", "idemkit, atomic", subject, "-middleware sqlite -work checkout", atOnce(load.Burst{Requests: requests}, nil))
	return scenario{name: "checkout", title: english.Sprintf("%d checkouts", requests), table: burstTable,
		contenders: []*contender{ours}, comparisons: []comparison{{figure: elapsed, of: ours, atMost: 2000}}}
}

func onPostgres(plan load.Plan) scenario {
	ours := serving("idemkit", "idemkit", subject, "-middleware postgres", steady(plan))
	plan.Idempotent = false
	s := race("postgres", "New keys on PostgreSQL", ours,
		versus(serving("insert-update", "Bare insert, then update", peer, "-middleware insert-update", steady(plan)), 0))
	s.onPostgres = true
	return s
}

func oneRequest(calls int) scenario {
	on := func(router, kind, name string) *contender {
		return &contender{id: router + "-" + kind, name: name, role: variant, program: ourMicro, play: micro(router, kind, calls)}
	}
	ours, first := on("fiber", "new-key", "fiber, new key"), on("fiber", "new-key", "First release")
	ours.id, ours.role = "idemkit", subject
	first.id, first.program = "release", releasedMicro
	return scenario{name: "micro", title: "No socket, memstore", table: microTable,
		contenders: []*contender{
			on("fiber", "bare", "fiber, no middleware"), on("fiber", "no-key", "fiber, no key"), ours, first, on("fiber", "replay", "fiber, replay"),
			on("gin", "bare", "gin, no middleware"), on("gin", "new-key", "gin, new key"),
			on("echo", "bare", "echo, no middleware"), on("echo", "new-key", "echo, new key"),
		},
		comparisons: []comparison{
			{figure: nanoseconds, of: ours, against: first, atMost: 0.5},
			{figure: allocations, of: ours, atMost: 10},
		}}
}

// onHTTP is idemkit on net/http, under one burst.
func onHTTP(id, name string, burst load.Burst, extra func() []byte) *contender {
	return serving(id, name, variant, "-middleware sqlite -router http", atOnce(burst, extra))
}

func members(body int) scenario {
	with := func(id string, n int) *contender {
		return onHTTP(id, english.Sprintf("%d members", n), load.Burst{Requests: 1}, func() []byte { return load.Members(n, load.SmallMember) })
	}
	few, many := with("few", 100_000*body/30), with("many", 1_000_000*body/30)
	return scenario{name: "members", title: "One JSON body", table: burstTable, contenders: []*contender{few, many},
		comparisons: []comparison{{figure: elapsed, of: many, against: few, atMost: 15}}}
}

func largeBodies(requests, body int) scenario {
	size := body * mib
	of := func(id string, requests, member int) *contender {
		return onHTTP(id, english.Sprintf("%d, of %d members each", requests, size/member), load.Burst{Requests: requests},
			func() []byte { return load.Members(size/member, member) })
	}
	s := scenario{name: "bodies", title: english.Sprintf("JSON bodies of %d MiB", body), table: burstTable, maxRounds: 1, contenders: []*contender{
		onHTTP("string", english.Sprintf("%d, of one string each", requests), load.Burst{Requests: requests},
			func() []byte { return load.OneString(size) }),
		of("members", requests, 512),
		// The smallest members take the most memory, and too long for a whole burst.
		of("dense", max(1, requests/50), load.SmallMember),
	}}
	for _, c := range s.contenders {
		s.comparisons = append(s.comparisons, comparison{figure: peakMemory, of: c, atMost: 600})
	}
	return s
}

func largeResponses(requests int) scenario {
	keyless := onHTTP("keyless", "No key", load.Burst{Requests: requests, Padding: 7 * mib, Keyless: true}, nil)
	keyed := onHTTP("keyed", "With a key", load.Burst{Requests: requests, Padding: 7 * mib}, nil)
	return scenario{name: "responses", title: english.Sprintf("%d responses of 7 MiB", requests), table: burstTable, maxRounds: 1,
		contenders: []*contender{keyless, keyed}, comparisons: []comparison{{figure: peakMemory, of: keyed, against: keyless}}}
}

// fullStores has a baseline with nothing to sweep, so its ratio includes the sweep's cost.
func fullStores(s settings, plan load.Plan) scenario {
	plan.Warmup += time.Second // A store starts to sweep a second after it opens.
	plan.Duration *= 2         // Checkpoints are slower in a large file, and a round must meet several.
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
