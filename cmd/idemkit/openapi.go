package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/cmd/idemkit/internal/openapi"
	"github.com/idemkit/idemkit/core"
)

var presets = map[string]func() core.Policy{"ietf": core.IETF, "qx": core.QX, "rumo": core.Rumo, "stripe": core.Stripe}

func openAPI() *cobra.Command {
	var (
		name     string
		required bool
	)
	names := strings.Join(slices.Sorted(maps.Keys(presets)), ", ")
	cmd := &cobra.Command{
		Use:   "openapi",
		Short: "Print OpenAPI 3.1 components for a policy's headers, errors and Status route; needs no --db",
		Args:  exactly(0, "no arguments, only flags"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			name = strings.ToLower(name)
			preset, known := presets[name]
			if !known {
				return errors.New("--policy must be one of " + names)
			}
			policy := preset()
			policy.Required = required
			return openapi.Write(cmd.OutOrStdout(), policy, "Idempotency keys under the policy "+name, version())
		},
	}
	cmd.Flags().StringVar(&name, "policy", "ietf", "the preset's `name`: "+names)
	cmd.Flags().BoolVar(&required, "required", false, "mark the key as required, for a server that sets Policy.Required")
	return cmd
}
