package payload_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
)

var place = payload.Place{Scope: [16]byte{1}, Key: "k"}

func TestAJournalKeepsItsFormat(t *testing.T) {
	job := payload.Entry{Event: payload.RanJob, Name: "checkout", Build: "v1", At: time.UnixMicro(1_800_000_000_000_000)}
	step := payload.Entry{Event: payload.BeganStep, Name: "é", At: job.At}
	opening := payload.Opening{Seed: payload.StepSeed{2}, First: step, FirstNumber: 2, Input: []byte{}}
	stored := map[string][]byte{"": opening.Encode(place), "\x1fjournal\x1f1": job.Encode(place, 1)}
	if got, want := fmt.Sprintf("%x %x", stored[""], stored[payload.EntryName(1)]), "080200000000000000000000000000000002018080e2c4f2a2990302c3a900785505e8 09028080e2c4f2a2990308636865636b6f75740276319929a65d"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	load := func(name string) ([]byte, error) { return stored[name], nil }
	journal, err := payload.ReadJournal(place, load)
	if want := (payload.Journal{Opening: &opening, Entries: []payload.Entry{job, step}}); err != nil || !reflect.DeepEqual(journal, want) {
		t.Errorf("got %+v, %v; want %+v", journal, err, want)
	}
	stored[payload.EntryName(3)] = stored[payload.EntryName(1)]
	if _, err := payload.ReadJournal(place, load); !errors.Is(err, payload.ErrDamaged) {
		t.Errorf("an entry under another number gave %v", err)
	}
}

func TestADerivedSeedKeepsItsFormat(t *testing.T) {
	seed := payload.DeriveSeed([]byte("salt"), place, [32]byte{3}, 24*time.Hour, time.UnixMicro(1_800_000_000_000_000), 7)
	if got, want := fmt.Sprintf("%x", seed), "1fdab659f7faa3aa82e608e73ef21d62"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPeriodsEndEvenlyOverTheRetention(t *testing.T) {
	const keys, day = 14_400, 24 * time.Hour
	now, ended := time.UnixMicro(1_800_000_000_000_000), 0
	for i := range keys {
		at := payload.Place{Key: fmt.Sprint(i)}
		period := payload.Period(at, day, now)
		if payload.Period(at, day, now.Add(day)) != period+1 {
			t.Fatalf("key %d is not in its next period after one retention", i)
		}
		if payload.Period(at, day, now.Add(10*time.Minute)) != period {
			ended++
		}
	}
	if ended < 70 || ended > 130 {
		t.Errorf("%d periods of %d ended in ten minutes, want about 1 in 144", ended, keys)
	}
}
