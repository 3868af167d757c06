package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/core"
)

func (t *tool) show() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show --scope SCOPE KEY",
		Short: "Describe one key's record, steps and jobs",
		Long: "Describe one key's record, steps and jobs, with why they are parked and the step that\n" +
			"was cut short. Of their contents it prints only that reason, a job's input\n" +
			"and the results of its steps, unless those are sealed.",
	}
	id := identify(cmd, true)
	names := cmd.Flags().StringArray("step", nil, "also give the downstream key of the step of this `name`, even if it is not on record")
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		shown, err := describeKey(ctx, admin, *id, *names)
		return shown, advise(err)
	})
}

// details is a key's record with its steps, and its jobs. A job can outlast that
// record, and one that was queued never had it.
type details struct {
	*record
	stepTable
	Jobs []jobDetails `json:"jobs,omitempty"`
}

func describeKey(ctx context.Context, admin core.Admin, id core.ID, names []string) (d details, err error) {
	jobs, err := admin.ShowJobs(ctx, id)
	if err != nil {
		return d, err
	}
	for _, entry := range jobs {
		steps, err := describeSteps(ctx, admin, entry.ID, names)
		if err != nil && !errors.Is(err, core.ErrNoSteps) {
			return d, err
		}
		d.Jobs = append(d.Jobs, jobDetails{describeJob(entry), json.RawMessage(entry.Input), steps})
	}

	entry, err := admin.Show(ctx, id)
	if err == nil {
		d.record = new(describe(entry))
		d.stepTable, err = describeSteps(ctx, admin, id, names)
	}
	if len(jobs) > 0 && (errors.Is(err, core.ErrNotFound) || errors.Is(err, core.ErrNoSteps)) {
		err = nil
	}
	return d, err
}

func (d details) print(w io.Writer) {
	if d.record != nil {
		d.printFields(w)
		d.stepTable.print(w)
	} else {
		fmt.Fprintf(w, "key\t%s\nscope hash\t%s\n", cell(d.Jobs[0].Key), d.Jobs[0].ScopeHash)
	}
	for _, job := range d.Jobs {
		fmt.Fprintln(w)
		job.print(w)
	}
}

// stepTable is a record's steps.
type stepTable struct {
	// Steps are those that have finished, and then any that were asked for by name.
	Steps []step `json:"steps"`
	// Unfinished steps have begun, and may have had their effect.
	Unfinished []step `json:"unfinished_steps,omitempty"`
}

type step struct {
	Name        string          `json:"name"`
	Key         string          `json:"downstream_key"`
	Began       string          `json:"began,omitempty"`
	Build       string          `json:"build,omitempty"`
	Finished    string          `json:"finished,omitempty"`
	ResultBytes int             `json:"result_bytes"`
	Result      json.RawMessage `json:"result,omitempty"`
	Sealed      bool            `json:"sealed"`
	Damaged     bool            `json:"damaged"`
	// Warning is for a name that was asked for, and may be misspelt.
	Warning string `json:"warning,omitempty"`
}

func describeStep(e core.StepEntry) step {
	return step{
		Name: e.Name, Key: e.Key, Began: timestamp(e.Began), Build: e.Build, Finished: timestamp(e.Finished),
		ResultBytes: e.ResultBytes, Result: json.RawMessage(e.Result), Sealed: e.Sealed, Damaged: e.Damaged,
	}
}

func indexOfStep(steps []step, name string) int {
	return slices.IndexFunc(steps, func(s step) bool { return s.Name == name })
}

func describeSteps(ctx context.Context, admin core.Admin, id core.ID, names []string) (table stepTable, err error) {
	entries, err := admin.AllSteps(ctx, id)
	if err != nil {
		return table, err
	}
	table.Steps = []step{}
	var finished []string
	for _, e := range entries {
		switch {
		case e.IsJob: // It is shown as a job.
		case e.Finished.IsZero():
			table.Unfinished = append(table.Unfinished, describeStep(e))
		default:
			table.Steps, finished = append(table.Steps, describeStep(e)), append(finished, cell(e.Name))
		}
	}
	for _, name := range names {
		if indexOfStep(table.Steps, name) >= 0 {
			continue
		}
		if i := indexOfStep(table.Unfinished, name); i >= 0 {
			table.Steps = append(table.Steps, table.Unfinished[i])
			continue
		}
		key, err := admin.StepKey(ctx, id, name)
		if err != nil {
			return table, err
		}
		warning := fmt.Sprintf("no step named %q has finished; those that have: %s. Any name gives a key, "+
			"so check the spelling before you conclude that the provider never saw it.", name, cmp.Or(strings.Join(finished, ", "), "none"))
		table.Steps = append(table.Steps, step{Name: name, Key: key, Warning: warning})
	}
	return table, nil
}

func (s step) result() string {
	switch {
	case s.Finished == "":
		return "not finished"
	case s.Damaged:
		return "damaged"
	case s.Sealed:
		return fmt.Sprintf("sealed, %d bytes", s.ResultBytes)
	}
	return fmt.Sprintf("%d bytes", s.ResultBytes)
}

func (t stepTable) print(w io.Writer) {
	steps := slices.Clone(t.Steps)
	for _, s := range t.Unfinished {
		if indexOfStep(steps, s.Name) < 0 {
			steps = append(steps, s)
		}
	}
	if len(steps) > 0 {
		fmt.Fprintln(w, "\nBEGAN\tFINISHED\tRESULT\tDOWNSTREAM KEY\tSTEP")
	}
	var below strings.Builder // too long for a cell
	for _, s := range steps {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", cmp.Or(s.Began, absent), cmp.Or(s.Finished, absent), s.result(), cmp.Or(s.Key, absent), cell(s.Name))
		if len(s.Result) > 0 {
			fmt.Fprintf(&below, "%s returned\t%s\n", cell(s.Name), s.Result)
		}
		if s.Warning != "" {
			fmt.Fprintf(&below, "warning: %s\n", s.Warning)
		}
	}
	if below.Len() > 0 {
		fmt.Fprintf(w, "\n%s", &below)
	}
}
