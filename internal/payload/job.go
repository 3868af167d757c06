package payload

import "strings"

// JobPrefix opens the key of a job's record. No HTTP key can hold a control
// character, and the keys of Do have another prefix.
const JobPrefix = "job" + JobSeparator

// JobSeparator ends a job's name within a key, so no name may hold it.
const JobSeparator = "\x1f"

// JobKey returns the key of the job that the record with the key caller runs
// under this name. A retry thus finds the job even if that record has expired.
func JobKey(name, caller string) string { return JobPrefix + name + JobSeparator + caller }

// CutJobKey reverses [JobKey]. For any other key it returns "" and the key.
func CutJobKey(key string) (name, caller string) {
	rest, isJob := strings.CutPrefix(key, JobPrefix)
	if !isJob {
		return "", key
	}
	name, caller, _ = strings.Cut(rest, JobSeparator)
	return name, caller
}

// CallerKey returns the key of the request or Do that ran a job, given the job's.
// It returns any other key as it is.
func CallerKey(key string) string {
	_, caller := CutJobKey(key)
	return caller
}

// InputBinding ties an input to its job.
func (s StepSeed) InputBinding() []byte { return s.StepBinding(SeedName) }
