package openapi

import (
	"fmt"

	"github.com/idemkit/idemkit/core"
)

const statusName = "IdempotencyKeyStatus"

var states = []struct {
	name  core.KeyState
	means string
}{
	{core.KeyUnknown, "There is no record: the request never came, failed or has expired. It may still be on its way."},
	{core.KeyRunning, "A request holds the key."},
	{core.KeyPending, "The server will finish the work by itself."},
	{core.KeyInterrupted, "The work stopped on the way. The same request resumes it."},
	{core.KeyParked, "A person must decide. Contact the API's operator."},
	{core.KeyDone, "The same request gets the response."},
	{core.KeyCancelled, "The request will not run."},
}

// addStatus adds the route that an adapter's Status serves, as a path item. It follows addErrors.
func (c *components) addStatus(policy core.Policy) {
	state := enum()
	for _, s := range states {
		state.Enum = append(state.Enum, string(s.name))
		state.Description += fmt.Sprintf("- `%s`: %s\n", s.name, s.means)
	}
	c.Schemas[statusName] = &schema{Type: "object", Required: []string{"state"}, Properties: map[string]*schema{
		"state":    state,
		"status":   {Type: "integer", Description: "The status of the stored response."},
		"location": {Type: "string", Description: "The Location of the stored response."},
	}}
	reports := func(description string) response {
		return response{Description: description, Content: map[string]mediaType{
			"application/json": {Schema: &schema{Ref: "#/components/schemas/" + statusName}},
		}}
	}
	withErrors := func(responses map[string]response) map[string]response {
		responses["400"] = response{Ref: "#/components/responses/IdempotencyError400"}
		responses["501"] = response{Description: "The server's store cannot look keys up."}
		responses["503"] = response{Ref: "#/components/responses/IdempotencyError503"}
		return responses
	}
	key := keyParameter(policy)
	key.Name, key.In, key.Required, key.Description = "key", "query", true, "The key, as it was sent in "+policy.Header+"."
	c.PathItems = map[string]pathItem{statusName: {
		Parameters: []parameter{key},
		Get: operation{
			Summary:     "Ask what became of an idempotency key",
			Description: "It changes nothing, and sees only the caller's own keys.",
			Responses:   withErrors(map[string]response{"200": reports("The key's state.")}),
		},
		Delete: operation{
			Summary: "Withdraw an idempotency key",
			Description: fmt.Sprintf("Cancels a key whose work has not begun, so that any request with it gets 410 for %g hours. "+
				"`cancelled` also means that the request had no effect only if the server is in atomic mode, "+
				"and the key is younger than that time.", policy.Retention.Hours()),
			Responses: withErrors(map[string]response{
				"200": reports("The key is cancelled."),
				"409": reports("It is too late to withdraw the key. Nothing has changed."),
			}),
		},
	}}
}
