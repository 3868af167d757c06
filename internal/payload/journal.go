package payload

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"
)

// Journal is what a record's attempts have begun. A later attempt, perhaps of other
// code, reads it to learn what it must not pass by.
//
// A store keeps it among the record's steps, so it needs nothing of a store but
// SaveStep and LoadStep: the [Opening] is under [SeedName], and each [Entry] is under
// the [EntryName] of its number. Numbers start at 1 and have no gaps.
type Journal struct {
	// Opening is nil until a step of the record's own has begun, or its job is owed.
	Opening *Opening
	Entries []Entry
}

// Entry is one line of a [Journal]. It is never sealed.
type Entry struct {
	Event Event
	// Name is that of the step or job.
	Name string
	// Build is Config.Build of the process that wrote the entry, and empty if that is not known.
	Build string
	At    time.Time
}

// Event is what an [Entry] records.
type Event byte

// The events.
const (
	// BeganStep is stored before the step's function is first called.
	BeganStep Event = 1 + iota
	// RanJob is stored before the job is first claimed.
	RanJob
	// Excused is stored as a record is parked because its code has changed. No attempt
	// reads it until an operator has retried the record. From then on, the steps and
	// jobs of the earlier entries need not be reached.
	Excused
)

// EntryPrefix opens the name of each entry. No step's name may start with it.
const EntryPrefix = "\x1fjournal\x1f"

// EntryName returns the name under which the entry with this number is stored.
func EntryName(number int) string { return EntryPrefix + strconv.Itoa(number) }

// IsEntryName reports whether name is that of an entry, and so not of a step.
func IsEntryName(name string) bool { return strings.HasPrefix(name, EntryPrefix) }

// Encode returns e as the payload of the entry with this number.
func (e Entry) Encode(at Place, number int) []byte {
	return Encode(JournalEntry, e.appendTo(nil), at.with([]byte(EntryName(number))))
}

func (e Entry) appendTo(b []byte) []byte {
	b = binary.AppendUvarint(append(b, byte(e.Event)), uint64(max(0, e.At.UnixMicro())))
	return appendString(appendString(b, e.Name), e.Build)
}

func (d *decoder) entry() Entry {
	e := Entry{Event: Event(d.number(uint64(Excused))), At: time.UnixMicro(int64(d.number(math.MaxInt64)))}
	e.Name = d.string()
	e.Build = d.string()
	return e
}

// Opening is the first thing that a record stores for its steps.
type Opening struct {
	Seed StepSeed
	// First is the entry of the step for which the seed was saved, which spares that
	// step a write of its own. FirstNumber is its number, or zero if there is none.
	First       Entry
	FirstNumber int
	// Input is a job's input, as a payload of its own, plain or sealed, whose binding
	// is [StepSeed.InputBinding]. It is empty for any other record.
	Input []byte
}

func (p Place) seedBinding() []byte { return append(p.Scope[:], p.Key...) }

// Encode returns o as a payload of the record at this place.
func (o Opening) Encode(at Place) []byte {
	if o.FirstNumber == 0 {
		return Encode(Seed, append(o.Seed[:], o.Input...), at.seedBinding())
	}
	head := o.First.appendTo(binary.AppendUvarint(o.Seed[:], uint64(o.FirstNumber)))
	return Encode(SeedAndEntry, append(head, o.Input...), at.seedBinding())
}

// DecodeOpening reverses [Opening.Encode]. The input shares b's memory.
func DecodeOpening(b []byte, at Place) (Opening, error) {
	kind, content, err := Decode(b, at.seedBinding())
	if err != nil || kind != Seed && kind != SeedAndEntry || len(content) < len(StepSeed{}) {
		return Opening{}, ErrDamaged
	}
	o, d := Opening{Seed: StepSeed(content)}, decoder{rest: content[len(StepSeed{}):]}
	if kind == SeedAndEntry {
		o.FirstNumber = int(d.number(math.MaxInt32))
		o.First = d.entry()
	}
	if d.failed {
		return Opening{}, ErrDamaged
	}
	o.Input = d.rest
	return o, nil
}

// ReadJournal returns the journal of the record at this place. load returns what is
// stored among its steps under a name, or nil.
func ReadJournal(at Place, load func(name string) ([]byte, error)) (j Journal, err error) {
	stored, err := load(SeedName)
	if err != nil {
		return j, err
	}
	if stored != nil {
		opening, err := DecodeOpening(stored, at)
		if err != nil {
			return j, err
		}
		j.Opening = &opening
	}
	for number := 1; ; number++ {
		if j.Opening != nil && j.Opening.FirstNumber == number {
			j.Entries = append(j.Entries, j.Opening.First)
			continue
		}
		if stored, err = load(EntryName(number)); stored == nil || err != nil {
			return j, err
		}
		kind, content, err := Decode(stored, at.with([]byte(EntryName(number))))
		d := decoder{rest: content}
		entry := d.entry()
		if err != nil || kind != JournalEntry || d.failed {
			return j, ErrDamaged
		}
		j.Entries = append(j.Entries, entry)
	}
}
