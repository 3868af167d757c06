package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func scenarioNames() string {
	var all []string
	for _, s := range allScenarios(settings{}) {
		all = append(all, s.name)
	}
	return strings.Join(all, ",")
}

// chooseScenarios returns what -scenarios and -contenders ask for.
func chooseScenarios(s settings) ([]scenario, error) {
	chosen, err := choose("-scenarios", s.scenarios, allScenarios(s), func(s scenario) string { return s.name })
	if err != nil {
		return nil, err
	}
	var contenders []*contender
	for _, scenario := range chosen {
		contenders = append(contenders, scenario.contenders...)
	}
	if contenders, err = choose("-contenders", s.contenders, contenders, func(c *contender) string { return c.id }); err != nil {
		return nil, err
	}
	leftOut := func(c *contender) bool { return c != nil && !slices.Contains(contenders, c) }
	for i, scenario := range chosen {
		chosen[i].contenders = slices.DeleteFunc(scenario.contenders, leftOut)
		chosen[i].comparisons = slices.DeleteFunc(scenario.comparisons, func(c comparison) bool { return leftOut(c.of) || leftOut(c.against) })
	}
	chosen = slices.DeleteFunc(chosen, func(s scenario) bool { return len(s.contenders) == 0 })
	if s.chart != "" && (s.contenders != "" || !slices.ContainsFunc(chosen, func(s scenario) bool { return s.name == charted })) {
		return nil, fmt.Errorf("-chart needs the scenario %s, with all its contenders", charted)
	}
	if s.page != "" && s.scenarios+s.contenders != "" {
		return nil, errors.New("-page needs every scenario and contender")
	}
	return chosen, nil
}

// choose keeps those of all that list names, or every one if it is empty.
func choose[T any](flag, list string, all []T, name func(T) string) ([]T, error) {
	if list == "" {
		return all, nil
	}
	var known []string
	for _, one := range all {
		if !slices.Contains(known, name(one)) {
			known = append(known, name(one))
		}
	}
	wanted := strings.Split(list, ",")
	for _, word := range wanted {
		if !slices.Contains(known, word) {
			return nil, fmt.Errorf("%s has %q; choose from %s", flag, word, strings.Join(known, ","))
		}
	}
	return slices.DeleteFunc(all, func(one T) bool { return !slices.Contains(wanted, name(one)) }), nil
}
