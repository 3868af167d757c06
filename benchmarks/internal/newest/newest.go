// Package newest has no code. The published go.mod asks for the oldest versions that pass
// the tests. These imports let this module's go.mod ask for the newest of those
// that no example needs, so that the workspace tests them.
package newest

//revive:disable:blank-imports The package's comment gives the reason.
import (
	_ "github.com/go-json-experiment/json/jsontext"
	_ "github.com/gofiber/fiber/v3"
	_ "github.com/hashicorp/go-retryablehttp"
	_ "github.com/labstack/echo/v5"
	_ "github.com/spf13/cobra"
)
