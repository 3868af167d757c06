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
		Long: "Describe one key's record, steps and jobs. Of their contents it prints only a job's\n" +
			"input and the results of its steps, unless those are sealed.",
	}
	id := identify(cmd, true)
	names := cmd.Flags().StringArray("step", nil, "also give the downstream key of the step of this `name`, finished or not")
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

// stepTable is a record's finished steps, and then any that were asked for by name.
type stepTable struct {
	Steps []step `json:"steps"`
}

type step struct {
	Name        string          `json:"name"`
	Key         string          `json:"downstream_key"`
	Finished    string          `json:"finished,omitempty"`
	ResultBytes int             `json:"result_bytes"`
	Result      json.RawMessage `json:"result,omitempty"`
	Sealed      bool            `json:"sealed"`
	Damaged     bool            `json:"damaged"`
	// Warning is for a name that was asked for, and may be misspelt.
	Warning string `json:"warning,omitempty"`
}

func describeSteps(ctx context.Context, admin core.Admin, id core.ID, names []string) (table stepTable, err error) {
	entries, err := admin.Steps(ctx, id)
	if err != nil {
		return table, err
	}
	table.Steps = []step{}
	var finished []string
	for _, e := range entries {
		if e.IsJob { // It is shown as a job.
			continue
		}
		finished = append(finished, cell(e.Name))
		table.Steps = append(table.Steps, step{
			Name: e.Name, Key: e.Key, Finished: timestamp(e.Finished),
			ResultBytes: e.ResultBytes, Result: json.RawMessage(e.Result), Sealed: e.Sealed, Damaged: e.Damaged,
		})
	}
	for _, name := range names {
		if slices.ContainsFunc(table.Steps, func(s step) bool { return s.Name == name }) {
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
	if len(t.Steps) > 0 {
		fmt.Fprintln(w, "\nFINISHED\tRESULT\tDOWNSTREAM KEY\tSTEP")
	}
	var below strings.Builder // too long for a cell
	for _, s := range t.Steps {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", cmp.Or(s.Finished, absent), s.result(), cmp.Or(s.Key, absent), cell(s.Name))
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
