package openapi

import (
	"fmt"
	"net/http"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/wire"
)

// addErrors adds a response and a schema for each status, such as IdempotencyError409.
func (c *components) addErrors(policy core.Policy, answers []wire.Answer) {
	byStatus := map[int][]wire.Answer{}
	for _, a := range answers {
		byStatus[a.Status] = append(byStatus[a.Status], a)
	}
	for status, answers := range byStatus {
		name := fmt.Sprint("IdempotencyError", status)
		var contentType string
		var codes []string
		content := mediaType{Schema: &schema{Ref: "#/components/schemas/" + name}, Examples: map[string]example{}}
		r := response{Description: http.StatusText(status) + ". The code says why:\n", Headers: map[string]header{}}
		if policy.EchoKey {
			r.Headers[policy.Header] = c.Headers[policy.Header]
		}
		timesSent := map[string]int{}
		for _, a := range answers {
			codes = append(codes, a.Code)
			r.Description += fmt.Sprintf("\n- `%s`: %s", a.Code, a.Detail)
			content.Examples[a.Code] = example{a.Body}
			for _, field := range a.Header {
				if field.Name == "Content-Type" {
					contentType = field.Values[0]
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
		r.Content = map[string]mediaType{contentType: content}
		c.Responses[name], c.Schemas[name] = r, errorSchema(contentType, status, codes)
	}
}

// errorSchema describes the body of a preset's error that has one of these codes.
func errorSchema(contentType string, status int, codes []string) *schema {
	text, code := &schema{Type: "string"}, enum(codes...)
	if contentType == "application/problem+json" {
		return object(map[string]*schema{"type": text, "title": text, "status": {Type: "integer", Const: status}, "detail": text, "code": code})
	}
	return object(map[string]*schema{"error": object(map[string]*schema{"type": text, "code": code, "message": text})})
}
