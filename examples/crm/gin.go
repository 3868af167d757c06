package main

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/idemgin"
)

func newGin(a *api) server {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(gin.Recovery())
	router.GET("/metrics", gin.WrapH(a.metrics))

	account := func(c *gin.Context) string { return c.GetString(accountKey) }
	group := router.Group(apiPrefix, func(c *gin.Context) {
		name, refusal := a.gate.admit(c.GetHeader("Authorization"), c.Header)
		if name == "" {
			sendGin(c, refusal)
			c.Abort()
		}
		c.Set(accountKey, name)
	})
	options := idemgin.Options{Scope: account}
	group.Any(statusPath, idemgin.Status(a.engine, options))
	group.Use(idemgin.New(a.engine, options))

	for _, r := range a.routes() {
		group.Handle(r.method, r.path, func(c *gin.Context) {
			sendGin(c, r.handler.answer(c.Request.Context(), call{account(c), c.Param("id"), c.GetHeader("Content-Type"), c.Request.Body}))
		})
	}
	return &http.Server{Handler: router, ReadTimeout: readTimeout}
}

func sendGin(c *gin.Context, r reply) {
	for name, value := range r.header {
		c.Header(name, value)
	}
	c.Data(r.status, r.header["Content-Type"], r.body)
}
