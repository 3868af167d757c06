package main

import (
	"testing"

	"github.com/idemkit/idemkit/examples/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m) }

func TestAnOrderReplaysAfterACrash(t *testing.T) { exampletest.CheckQuickstart(t) }
