package core

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"runtime"
	"sync"
)

// executableHash is the default of [Config.Build]. A process that may not read its own
// executable counts as a build of its own, which can park work but never repeats it.
var executableHash = sync.OnceValue(func() string {
	path, _ := os.Executable() // An empty path fails below.
	if runtime.GOOS == "linux" {
		path = "/proc/self/exe" // A deploy may have put the next build at that path already.
	}
	file, err := os.Open(path)
	if err != nil {
		return rand.Text()
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return rand.Text()
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
})
