package groupcommit

import "errors"

// Fail makes err the result of each of ops.
func Fail(ops []*Op, err error) {
	for _, op := range ops {
		op.Result = Result{Err: err}
	}
}

// ErrUnreachable marks a fault that no member of a batch can have caused.
var ErrUnreachable = errors.New("the database cannot be written")

// RetryEach is for a batch whose commit failed with err. It commits each write
// alone, so that only the one at fault fails. Once the database proves unreachable,
// the rest fail without a try.
func RetryEach(batch []*Op, err error, commit func([]*Op) error) {
	for i := range batch {
		if errors.Is(err, ErrUnreachable) {
			Fail(batch[i:], err)
			return
		}
		if err = commit(batch[i : i+1]); err != nil {
			Fail(batch[i:i+1], err)
		}
	}
}
