package main

import (
	"crypto/sha256"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/time/rate"
)

// gate is authentication and the rate limit. It stands outside the idempotency
// middleware, so a replay needs a valid token and counts against the limit.
type gate struct {
	// Looking a token up by its hash leaks nothing through timing.
	accounts map[[sha256.Size]byte]string
	limits   map[string]*rate.Limiter
}

func newGate(tokens string, perMinute int) (*gate, error) {
	if perMinute < 1 {
		return nil, fmt.Errorf("-rate is %d; it must be at least 1", perMinute)
	}
	g := &gate{accounts: map[[sha256.Size]byte]string{}, limits: map[string]*rate.Limiter{}}
	for i, pair := range strings.Split(tokens, ",") {
		account, token, _ := strings.Cut(strings.TrimSpace(pair), ":")
		if account == "" || token == "" {
			return nil, fmt.Errorf("entry %d of CRM_TOKENS is not of the form account:token", i+1)
		}
		g.accounts[sha256.Sum256([]byte(token))] = account
		g.limits[account] = rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)
	}
	return g, nil
}

// admit returns the caller's account, or "" and the reply that turns them away.
// It reports what is left of the limit through setHeader.
func (g *gate) admit(authorization string, setHeader func(name, value string)) (account string, refusal reply) {
	scheme, token, _ := strings.Cut(authorization, " ")
	account, known := g.accounts[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	if !known || !strings.EqualFold(scheme, "Bearer") {
		setHeader("WWW-Authenticate", "Bearer")
		return "", (&problem{http.StatusUnauthorized, "unauthorized", "Send a valid token as Authorization: Bearer TOKEN."}).reply()
	}
	limit := g.limits[account]
	allowed, left := limit.Allow(), limit.Tokens()
	setHeader("X-RateLimit-Remaining", strconv.Itoa(int(left)))
	if !allowed {
		wait := math.Ceil((1 - left) / float64(limit.Limit()))
		setHeader("Retry-After", strconv.Itoa(max(1, int(wait))))
		return "", (&problem{http.StatusTooManyRequests, "rate_limited", "Too many requests. Wait, then try again."}).reply()
	}
	return account, reply{}
}
