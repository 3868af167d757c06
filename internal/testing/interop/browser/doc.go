// Package browser tests the operator's page in headless Chromium.
package browser
