// Package openapi describes a policy's headers, errors and Status route as OpenAPI 3.1 components.
package openapi

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// Write prints a JSON document with no paths, for an API's own document to refer
// to. The policy must be a preset, or have every field set and a preset's ErrorBody.
func Write(w io.Writer, policy core.Policy, title, version string) error {
	engine, err := core.New(core.Config{Store: memstore.New(), Policy: policy})
	if err != nil {
		return err
	}
	doc := document{
		OpenAPI: "3.1.0",
		Info:    info{Title: title, Version: version},
		Components: components{
			Parameters: map[string]parameter{"IdempotencyKey": keyParameter(policy)},
			Headers:    responseHeaders(policy),
			Responses:  map[string]response{},
			Schemas:    map[string]*schema{},
		},
	}
	doc.Components.addErrors(policy, engine.Machine().Answers())
	doc.Components.addStatus(policy)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(doc)
}

func keyParameter(policy core.Policy) parameter {
	description := fmt.Sprintf("Makes a %s safe to retry. Send a unique value, such as a UUID, and the same one with each retry. "+
		"A stored response is replayed for %g hours.", strings.Join(policy.Methods, " or "), policy.Retention.Hours())
	if !policy.OpaqueKeys {
		description += " The key may be quoted, as an RFC 8941 String."
	}
	return parameter{Name: policy.Header, In: "header", Required: policy.Required, Description: description,
		Schema: &schema{Type: "string", MinLength: 1, MaxLength: policy.MaxKeyLength}}
}

const retryAfter = "Retry-After"

// responseHeaders returns the headers that the policy adds to responses, by name.
func responseHeaders(policy core.Policy) map[string]header {
	headers := map[string]header{
		policy.ReplayHeader: {Description: "Present if this is the stored response to an earlier request with the same key.",
			Schema: enum("true")},
		retryAfter: {Description: "The seconds to wait before a retry with the same key.", Schema: &schema{Type: "integer"}},
	}
	if policy.RetryHeader != "" {
		headers[policy.RetryHeader] = header{Description: "Whether a retry with the same key can get another answer.",
			Schema: enum("true", "false")}
	}
	if policy.EchoKey {
		headers[policy.Header] = header{Description: "The request's key, if it had a valid one.", Schema: &schema{Type: "string"}}
	}
	return headers
}
