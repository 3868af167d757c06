package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"golang.org/x/text/language"

	"github.com/idemkit/idemkit/core"
)

// paymentPolicy names only what differs from core.IETF.
func paymentPolicy() core.Policy {
	return core.Policy{
		Header:       "X-Request-Id",
		Required:     true,
		MaxKeyLength: 64,
		OpaqueKeys:   true,
		Normalize:    ignoreSentAt,
		// A declined payment stays declined. After any other error the key is free.
		ShouldStore: func(status int) bool { return status/100 == 2 || status == http.StatusPaymentRequired },
		Reused:      core.Refusal{Status: http.StatusPreconditionFailed, Code: "request_id_reused"},
		InProgress:  core.Refusal{Status: http.StatusLocked, Code: "request_in_progress"},
		ErrorBody:   errorBody,
	}
}

// ignoreSentAt lets a client stamp each attempt with its own time.
func ignoreSentAt(request *core.Compared) {
	var members map[string]json.RawMessage // raw, so that long numbers keep their digits
	if json.Unmarshal(request.Body, &members) != nil {
		return // The handler will judge it.
	}
	delete(members, "sent_at")
	if body, err := json.Marshal(members); err == nil {
		request.Body = body
	}
}

var (
	languages  = language.NewMatcher([]language.Tag{language.English, language.Portuguese})
	portuguese = map[string]string{
		"idempotency_key_missing": "Envie um valor único no cabeçalho X-Request-Id.",
		"invalid_parameter":       "O cabeçalho X-Request-Id deve ter de 1 a 64 caracteres.",
		"request_id_reused":       "Este X-Request-Id já foi usado em outra requisição. Use um novo.",
		"request_in_progress":     "Esta requisição ainda está em andamento. Aguarde e tente de novo.",
		"invalid_amount":          "Envie um JSON em que cents seja um inteiro positivo.",
		"declined":                "O valor ultrapassa o limite.",
	}
)

// errorBody answers in Portuguese where the client prefers it and we have the words.
func errorBody(p core.Problem) (contentType string, body []byte) {
	_, chosen := language.MatchStrings(languages, p.AcceptLanguage)
	if translated, ok := portuguese[p.Code]; ok && chosen == 1 {
		p.Detail = translated
	}
	body, _ = json.Marshal(map[string]string{"error_code": p.Code, "message": p.Detail}) // strings always marshal
	return "application/json", body
}

// pay writes only to the database. To call a provider as well, see examples/checkout.
func pay(w http.ResponseWriter, r *http.Request) {
	const limit = 100_000
	refuse := func(status int, code, detail string) {
		_, body := errorBody(core.Problem{Code: code, Detail: detail, AcceptLanguage: r.Header.Get("Accept-Language")})
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}
	w.Header().Set("Content-Type", "application/json")
	var payment struct{ Cents int64 }
	switch err := json.NewDecoder(r.Body).Decode(&payment); {
	case err != nil || payment.Cents < 1:
		refuse(http.StatusUnprocessableEntity, "invalid_amount", "Send JSON in which cents is a positive integer.")
	case payment.Cents > limit:
		refuse(http.StatusPaymentRequired, "declined", "The amount is over the limit.")
	default:
		if id, ok := insert(w, r, `INSERT INTO payments (cents) VALUES (?)`, payment.Cents); ok {
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintf(w, `{"id":%d}`, id)
		}
	}
}
