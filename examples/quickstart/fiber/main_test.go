package main

import (
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestAnOrderReplaysAfterACrash(t *testing.T) { exampletest.CheckQuickstart(t) }
