package core

import (
	"encoding/json"
	"net/http"
	"time"
)

// IETF follows draft 07 of "The Idempotency-Key HTTP Header Field". It compares
// by meaning, and stores every status but 408, 425, 429 and 5xx.
func IETF() Policy {
	return Policy{
		Header:       "Idempotency-Key",
		Methods:      []string{http.MethodPost, http.MethodPatch, http.MethodDelete},
		MaxKeyLength: 255,
		Compare:      ByMeaning,
		ShouldStore:  func(s int) bool { return s < 500 && s != 408 && s != 425 && s != 429 },
		Retention:    24 * time.Hour,
		ReplayHeader: "Idempotent-Replayed",
		Reused:       Refusal{422, CodeKeyReused},
		InProgress:   Refusal{409, CodeKeyInProgress},
		ErrorBody:    problemBody,
	}
}

// QX follows the QX API. It covers POST alone, compares by meaning, and stores
// 2xx and the handler's own 409 and 422.
func QX() Policy {
	p := IETF()
	p.Methods = []string{http.MethodPost}
	p.OpaqueKeys = true
	p.ShouldStore = func(s int) bool { return s/100 == 2 || s == 409 || s == 422 }
	p.InProgress.Code = CodeKeyInUse
	return p
}

// Rumo follows the Rumo API. It compares by bytes, answers a reused key with
// 409, and stores every status but 429 and 5xx.
func Rumo() Policy {
	p := IETF()
	p.OpaqueKeys = true
	p.Compare = ByBytes
	p.ShouldStore = func(s int) bool { return s < 500 && s != 429 }
	p.Reused.Status = 409
	return p
}

// Stripe follows Stripe's v1 API, so that its SDKs retry as they do there. It
// covers POST alone, and stores every status but 401 and 429, so also a 500.
func Stripe() Policy {
	p := QX()
	p.EchoKey = true
	p.ShouldStore = func(s int) bool { return s != 401 && s != 429 }
	p.RetryHeader = "Stripe-Should-Retry"
	p.Reused.Status = 400
	p.ErrorBody = stripeBody
	return p
}

// problemBody renders RFC 9457 problem details, with the code as an extension.
func problemBody(p Problem) (string, []byte) {
	body, _ := json.Marshal(struct { // strings and ints always marshal
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
		Code   string `json:"code"`
	}{"about:blank", http.StatusText(p.Status), p.Status, p.Detail, p.Code})
	return "application/problem+json", body
}

func stripeBody(p Problem) (string, []byte) {
	var envelope struct {
		Error struct {
			Type    string `json:"type"`
			Code    string `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	e := &envelope.Error
	e.Code, e.Message = p.Code, p.Detail
	switch {
	case p.Status >= 500:
		e.Type = "api_error"
	case p.outcome != Refused || p.Status == 409 || p.Status == 410:
		e.Type = "idempotency_error"
	default:
		e.Type = "invalid_request_error"
	}
	body, _ := json.Marshal(envelope) // strings always marshal
	return "application/json", body
}
