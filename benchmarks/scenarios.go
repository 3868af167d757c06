package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// scenario is one kind of work, and the contenders that take turns at it.
type scenario struct {
	name, title             string
	connections, replayKeys int
	contenders              []*contender
	targets                 []target
}

type contender struct {
	name string
	// router, middleware and insert are the server's flags.
	router, middleware string
	insert             bool
	// liveKeys are in its store at the start. With expiring, others keep the sweep at work.
	liveKeys int
	expiring bool

	rounds []round
}

func (c *contender) ours() bool { return c.middleware == "sqlite" || c.middleware == "postgres" }

func (c *contender) onPostgres() bool {
	return c.middleware == "postgres" || c.middleware == "insert-update"
}

func (c *contender) replays() bool { return c.middleware != "none" && c.middleware != "insert-update" }

// target is a figure of one contender, or with against, its ratio to another's.
// It has at most one bound.
type target struct {
	figure          figure
	of, against     *contender
	atLeast, atMost float64
}

var names = map[string]string{
	"none": "no middleware", "in-memory": "fiber's in-memory", "textbook": "textbook SQLite", "sqlite": "idemkit",
	"insert-update": "bare insert, then update", "postgres": "idemkit",
}

func on(router, middleware string) *contender {
	return &contender{name: names[middleware], router: router, middleware: middleware}
}

// race sets idemkit against peers, each with the least ratio that we aim for.
func race(s scenario, ours *contender, peers ...target) scenario {
	for _, t := range peers {
		t.figure, t.of = perSecond, ours
		s.contenders, s.targets = append(s.contenders, t.against), append(s.targets, t)
	}
	s.contenders = append(s.contenders, ours)
	return s
}

func allScenarios(keys int) []scenario {
	inserting := func(middleware string) *contender {
		c := on("fiber", middleware)
		c.insert = true
		return c
	}
	return []scenario{
		race(scenario{name: "new", title: "New keys, 64 connections", connections: 64}, on("fiber", "sqlite"),
			target{against: on("fiber", "none")},
			target{against: on("fiber", "in-memory"), atLeast: 0.5},
			target{against: on("fiber", "textbook"), atLeast: 12}),
		race(scenario{name: "single", title: "New keys, 1 connection", connections: 1}, on("fiber", "sqlite"),
			target{against: on("fiber", "textbook"), atLeast: 1.2}),
		race(scenario{name: "replay", title: "Replays of 1,000 keys", connections: 64, replayKeys: 1000}, on("fiber", "sqlite"),
			target{against: on("fiber", "in-memory"), atLeast: 0.9}),
		race(scenario{name: "atomic", title: "Atomic mode, one insert", connections: 64}, inserting("sqlite"),
			target{against: inserting("textbook"), atLeast: 5}),
		race(scenario{name: "gin", title: "New keys on gin", connections: 64}, on("gin", "sqlite"),
			target{against: on("gin", "none")}),
		race(scenario{name: "echo", title: "New keys on echo", connections: 64}, on("echo", "sqlite"),
			target{against: on("echo", "none")}),
		race(scenario{name: "postgres", title: "New keys on PostgreSQL", connections: 64}, on("fiber", "postgres"),
			target{against: on("fiber", "insert-update"), atLeast: 0.9}),
		largeStore(keys),
	}
}

// largeStore's baseline has nothing to sweep, so the ratios include the sweep's cost.
func largeStore(keys int) scenario {
	small, large := on("fiber", "sqlite"), on("fiber", "sqlite")
	small.liveKeys, small.name = keys/10, english.Sprintf("%d live", keys/10)
	large.liveKeys, large.name, large.expiring = keys, english.Sprintf("%d live, sweeping", keys), true
	return scenario{name: "large", title: "New keys in a full store", connections: 64, contenders: []*contender{small, large},
		targets: []target{
			{figure: perSecond, of: large, against: small, atLeast: 0.75},
			{figure: p99, of: large, against: small, atMost: 2},
			{figure: peakMemory, of: large, atMost: 150},
			{figure: peakMemory, of: large, against: small},
			{figure: swept, of: large, atLeast: 1},
			{figure: diskPerKey, of: large},
		}}
}

func scenarioNames() string {
	var all []string
	for _, s := range allScenarios(0) {
		all = append(all, s.name)
	}
	return strings.Join(all, ",")
}

func chooseScenarios(s settings) ([]scenario, error) {
	all, wanted := allScenarios(s.keys), strings.Split(s.scenarios, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(c scenario) bool { return c.name == name }) {
			return nil, fmt.Errorf("-scenarios has %q; choose from %s", name, scenarioNames())
		}
	}
	if s.chart != "" && (s.oursOnly || !slices.Contains(wanted, all[0].name)) {
		return nil, errors.New("-chart needs the scenario new, with its peers")
	}
	chosen := slices.DeleteFunc(all, func(c scenario) bool { return !slices.Contains(wanted, c.name) })
	if s.oursOnly {
		for i, c := range chosen {
			chosen[i].contenders = slices.DeleteFunc(c.contenders, func(c *contender) bool { return !c.ours() })
			chosen[i].targets = slices.DeleteFunc(c.targets, func(t target) bool { return t.against != nil && !t.against.ours() })
		}
	}
	return chosen, nil
}
