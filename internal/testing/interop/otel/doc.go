// Package otel tests idemotel against the OpenTelemetry SDK. It lives here so
// that the published module does not require the SDK.
package otel
