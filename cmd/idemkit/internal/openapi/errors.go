package openapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/wire"
)

// addErrors adds a response and a schema for each status, such as IdempotencyError409.
// Both are read from the answers as the engine renders them, so neither can differ from it.
func (c *components) addErrors(policy core.Policy, answers []wire.Answer) error {
	byStatus := map[int][]wire.Answer{}
	for _, a := range answers {
		byStatus[a.Status] = append(byStatus[a.Status], a)
	}
	for status, answers := range byStatus {
		name := fmt.Sprint("IdempotencyError", status)
		body := new(schema)
		content := mediaType{Schema: &schema{Ref: "#/components/schemas/" + name}, Examples: map[string]example{}}
		r := response{Description: http.StatusText(status) + ". The code says why:\n", Headers: map[string]header{}, Content: map[string]mediaType{}}
		if policy.EchoKey {
			r.Headers[policy.Header] = c.Headers[policy.Header]
		}
		timesSent := map[string]int{}
		for _, a := range answers {
			if err := body.allow(a.Body, a.Detail); err != nil {
				return fmt.Errorf("the body of %s: %w", a.Code, err)
			}
			r.Description += fmt.Sprintf("\n- `%s`: %s", a.Code, a.Detail)
			content.Examples[a.Code] = example{a.Body}
			for _, field := range a.Header {
				if field.Name == "Content-Type" {
					r.Content[field.Values[0]] = content
				} else {
					timesSent[field.Name]++
				}
			}
		}
		for field, times := range timesSent {
			h := c.Headers[field]
			h.Required = times == len(answers)
			r.Headers[field] = h
		}
		c.Responses[name], c.Schemas[name] = r, body
	}
	return nil
}

// allow widens s to take value, which is all or part of an error's body. The
// detail is free text, whose wording may change. Every other value is exact.
func (s *schema) allow(value json.RawMessage, detail string) error {
	var text string
	switch value[0] {
	case '{':
		return s.allowObject(value, detail)
	case '"':
		s.Type = "string"
		if err := json.Unmarshal(value, &text); err != nil || text == detail {
			return err
		}
	default:
		s.Type = "integer"
	}
	if !slices.ContainsFunc(s.Enum, func(known json.RawMessage) bool { return slices.Equal(known, value) }) {
		s.Enum = append(s.Enum, value)
	}
	return nil
}

// allowObject relies on each preset giving all its errors the same members.
func (s *schema) allowObject(value json.RawMessage, detail string) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(value, &members); err != nil {
		return err
	}
	if s.Properties == nil {
		*s = schema{Type: "object", Required: slices.Sorted(maps.Keys(members)), Properties: map[string]*schema{}}
	}
	for name, member := range members {
		if s.Properties[name] == nil {
			s.Properties[name] = new(schema)
		}
		if err := s.Properties[name].allow(member, detail); err != nil {
			return err
		}
	}
	return nil
}
