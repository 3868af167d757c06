package main

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/core"
)

// maxScopeBytes is what net/http allows for all of a request's headers.
const maxScopeBytes = 1 << 20

var oneKey = exactly(1, "one KEY (put -- before one that starts with a dash)")

// identify gives cmd the flags that name a caller and, if keyed, an argument for
// the key. The result is filled in before the database is opened.
func identify(cmd *cobra.Command, keyed bool) *core.ID {
	scope := cmd.Flags().String("scope", "", "the caller's `scope`, or - to read it from standard input")
	hash := cmd.Flags().String("scope-hash", "", "the scope's hash in `hex`, as list, find and the logs print it")
	var do bool
	if keyed {
		cmd.Args = oneKey
		cmd.Flags().BoolVar(&do, "do", false, "the key is that of a core.Do, not of an HTTP request")
	}
	id := new(core.ID)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if do {
			id.Key = core.Call{Key: args[0]}.ID().Key
		} else if keyed {
			id.Key = args[0]
		}
		switch {
		case (*scope == "") == (*hash == ""):
			err = errors.New("name the caller with either --scope or --scope-hash")
		case *hash != "":
			id.Scope, err = parseHash(*hash)
		case *scope == "-":
			id.Scope, err = readScope(cmd.InOrStdin())
		default:
			id.Scope = core.HashScope(*scope)
		}
		return err
	}
	return id
}

func parseHash(text string) (hash core.ScopeHash, err error) {
	b, err := hex.DecodeString(text)
	if err != nil || len(b) != len(hash) {
		return hash, fmt.Errorf("--scope-hash must be %d hexadecimal digits", 2*len(hash))
	}
	return core.ScopeHash(b), nil
}

// readScope takes one line, so that a scope typed at a terminal needs no EOF.
func readScope(r io.Reader) (hash core.ScopeHash, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxScopeBytes)
	if lines.Scan(); lines.Err() != nil {
		return hash, fmt.Errorf("read the scope from standard input: %w", lines.Err())
	}
	if lines.Text() == "" {
		return hash, errors.New("the scope on standard input is empty")
	}
	return core.HashScope(lines.Text()), nil
}
