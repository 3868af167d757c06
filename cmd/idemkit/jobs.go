package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/core"
)

func (t *tool) jobs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List the unfinished and parked jobs, oldest first",
		Long: "List the unfinished and parked jobs, oldest first, and then why each has stopped.\n" +
			"show, retry and cancel take a job's scope hash and key, with --do if its caller was a core.Do.",
	}
	parked := cmd.Flags().Bool("parked", false, "list only the parked ones")
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		var entries []core.JobEntry
		for entry, err := range admin.Jobs(ctx) {
			if err != nil {
				return nil, err
			}
			if !*parked || entry.State == core.JobParked {
				entries = append(entries, entry)
			}
		}
		slices.SortFunc(entries, func(a, b core.JobEntry) int { return a.Started.Compare(b.Started) })
		listed := jobListing{}
		for _, entry := range entries {
			listed = append(listed, describeJob(entry))
		}
		return listed, nil
	})
}

func (t *tool) retry() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry {--scope SCOPE KEY | --parked --job NAME}",
		Short: "Have parked or unfinished work tried again",
		Long: "Make a key's parked or unfinished jobs due now, with a new deadline. A server's\n" +
			"Engine.Finish then runs them. A parked key of plain steps can then be resumed by its\n" +
			"client. A step that was cut short can take effect again, if its provider has forgotten\n" +
			"its key or a deploy has renamed it: look it up there first.",
	}
	choose := identifyJobs(cmd)
	within := cmd.Flags().Duration("within", time.Hour, "how long it may be tried before it is parked again")
	all := cmd.Flags().Bool("parked", false, "instead of one key, every parked job with the name that --job gives")
	name, identifyKey := cmd.Flag("job").Value, cmd.PreRunE
	cmd.Args = cobra.ArbitraryArgs // Their number depends on --parked.
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !*all && len(args) != 1:
			return oneKey(cmd, args)
		case !*all:
			return identifyKey(cmd, args)
		case len(args) > 0 || slices.ContainsFunc([]string{"scope", "scope-hash", "do"}, cmd.Flags().Changed):
			return errors.New("--parked retries the jobs of every caller, so it takes no KEY, --scope, --scope-hash or --do")
		case name.String() == "":
			return errors.New("--parked needs --job NAME; idemkit jobs --parked lists the names")
		}
		return nil
	}
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		if *all {
			retried, err := admin.RetryParked(ctx, name.String(), *within)
			if err != nil {
				return nil, fmt.Errorf("stopped after %d jobs: %w", retried, err)
			}
			return tally{"retried": retried}, nil
		}
		id, err := choose(ctx, admin)
		if err != nil {
			return nil, err
		}
		return tally{"retried": 1}, adviseOnJobs(admin.Retry(ctx, id, *within))
	})
}

func (t *tool) cancel() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel --scope SCOPE KEY",
		Short: "End an unfinished key and its jobs, so that a refund is safe",
		Long: "End a half-done or parked key and its unfinished jobs. Once this has succeeded nothing\n" +
			"resumes them: a retry gets 410. Cancel first, then see with show what the steps\n" +
			"did, and only then refund. It fails while an attempt runs, and if the work has finished.",
	}
	choose := identifyJobs(cmd)
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		id, err := choose(ctx, admin)
		if err != nil {
			return nil, err
		}
		return tally{"cancelled": 1}, adviseOnJobs(admin.Cancel(ctx, id))
	})
}

// identifyJobs is identify with a flag that narrows a key to one of its jobs.
func identifyJobs(cmd *cobra.Command) func(context.Context, core.Admin) (core.ID, error) {
	id := identify(cmd, true)
	name := cmd.Flags().String("job", "", "only the key's job of this `name`")
	return func(ctx context.Context, admin core.Admin) (core.ID, error) {
		if *name == "" {
			return *id, nil
		}
		jobs, err := admin.ShowJobs(ctx, *id)
		if err != nil {
			return core.ID{}, err
		}
		named := slices.DeleteFunc(jobs, func(job core.JobEntry) bool { return job.ID.Job() != *name })
		if len(named) != 1 {
			return core.ID{}, fmt.Errorf("--job must name one job of this scope and key, but they have %d of that name; see idemkit show", len(named))
		}
		return named[0].ID, nil
	}
}

func adviseOnJobs(err error) error {
	switch {
	case errors.Is(err, core.ErrRunning):
		return fmt.Errorf("%w; nothing was changed, so try again in a moment", err)
	case errors.Is(err, core.ErrNoJob):
		return fmt.Errorf("%w; idemkit jobs lists them, and one that a core.Do ran needs --do", err)
	}
	return advise(err)
}

// job is a [core.JobEntry] as the command prints it.
type job struct {
	Name      string        `json:"job"`
	ScopeHash string        `json:"scope_hash"`
	Key       string        `json:"key"`
	Do        bool          `json:"do"`
	State     core.JobState `json:"state"`
	Started   string        `json:"started"`
	Due       string        `json:"due,omitempty"`
	Deadline  string        `json:"deadline,omitempty"`
	Attempts  int           `json:"attempts"`
	Sealed    bool          `json:"sealed"`
	Damaged   bool          `json:"damaged"`
	stop
}

func describeJob(e core.JobEntry) job {
	j := job{
		Name: e.ID.Job(), ScopeHash: hex.EncodeToString(e.ID.Scope[:]), State: e.State,
		Started: timestamp(e.Started), Due: timestamp(e.Due), Deadline: timestamp(e.Deadline),
		Attempts: e.Attempts, Sealed: e.Sealed, Damaged: e.Damaged,
		stop: describeStop(e.Reason, e.ReasonSealed, e.CutShort, e.State == core.JobRunning),
	}
	j.Key, j.Do = e.ID.CallKey()
	return j
}

type jobListing []job

func (l jobListing) print(w io.Writer) {
	fmt.Fprintln(w, "STATE\tSTARTED\tDUE\tDEADLINE\tATTEMPTS\tJOB\tCALLER\tSCOPE HASH\tKEY")
	for _, j := range l {
		caller := absent
		if j.Do {
			caller = "core.Do"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s\n", j.State, j.Started, cmp.Or(j.Due, absent), j.Deadline,
			j.Attempts, cell(j.Name), caller, j.ScopeHash, cell(j.Key))
	}
	for _, j := range l { // These are too long for cells.
		if j.stop != (stop{}) {
			fmt.Fprintf(w, "\njob\t%s %s %s\n", cell(j.Name), j.ScopeHash, cell(j.Key))
			j.printWhy(w)
		}
	}
}

// jobDetails is a job with its input and its steps.
type jobDetails struct {
	job
	Input json.RawMessage `json:"input,omitempty"`
	stepTable
}

func (d jobDetails) print(w io.Writer) {
	fmt.Fprintf(w, "job\t%s\nstate\t%s\nstarted\t%s\n", cell(d.Name), d.State, d.Started)
	if d.Deadline != "" {
		fmt.Fprintf(w, "attempts\t%d\ndue\t%s\ndeadline\t%s\n", d.Attempts, cmp.Or(d.Due, absent), d.Deadline)
	}
	d.printWhy(w)
	switch {
	case d.Sealed:
		fmt.Fprintln(w, "input\tsealed")
	case d.Damaged:
		fmt.Fprintln(w, "input\tdamaged")
	case len(d.Input) > 0:
		fmt.Fprintf(w, "input\t%s\n", d.Input)
	}
	d.stepTable.print(w)
}
